"""Puts the routes together."""

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from optio.api import (
    access,
    actions,
    activity,
    aliases,
    apply,
    apps,
    budgets,
    changes,
    comments,
    costs,
    definitions,
    family,
    health,
    hooks,
    host_webhooks,
    issues,
    logs,
    messages,
    previews,
    repos,
    secrets,
    sockets,
    subscriptions,
    tasks,
    templates,
    triggers,
)
from optio.api.errors import Problem, answer_errors
from optio.services.core import Core

_MODULES = (
    tasks,
    definitions,
    actions,
    health,
    triggers,
    hooks,
    templates,
    logs,
    comments,
    repos,
    secrets,
    family,
    messages,
    activity,
    changes,
    previews,
    budgets,
    costs,
    host_webhooks,
    access,
    apply,
    apps,
    issues,
    subscriptions,
    aliases,
    sockets,
)


def create_api(core: Core) -> FastAPI:
    app: FastAPI = FastAPIOffline(  # serves the docs' scripts itself, and not from a CDN
        title="Optio",
        version=health.VERSION,
        redoc_url=None,
        responses={"4XX": {"model": Problem}},
        generate_unique_id_function=lambda route: (
            f"{route.endpoint.__module__.removeprefix('optio.api.')}_{route.name}".replace(".", "_")
        ),
    )
    app.state.core = core
    app.state.hook_rates = hooks.Rates()
    answer_errors(app)
    if origins := core.settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_credentials=True,
            allow_methods=["*"],
            allow_headers=["*"],
        )
    for module in _MODULES:
        app.include_router(module.routes)
    return app
