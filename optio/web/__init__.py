"""The pages: Jinja2 and plain ES modules. They read through the services, and act through the JSON API."""

from fastapi import FastAPI

from optio.web import access, apps, assets, costs, definitions, lists, settings, sign_in, single_sign_on, task
from optio.web.errors import show_errors


def add_pages(app: FastAPI) -> FastAPI:
    show_errors(app)
    app.mount(assets.PREFIX, assets.Assets(directory=assets.FOLDER))
    for module in (sign_in, single_sign_on, lists, definitions, task, costs, settings, apps, access):
        app.include_router(module.routes)
    return app
