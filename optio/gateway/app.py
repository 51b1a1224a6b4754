"""The gateway's HTTP side. It accepts only a live turn's token, and drops a request when that is revoked."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from optio.db.database import Unavailable
from optio.domain.errors import Curable, Forbidden, Incurable, OptioError, Unauthenticated
from optio.gateway.git import GitRoutes
from optio.gateway.mcp import McpRoutes
from optio.gateway.models import ModelRoutes
from optio.gateway.upstream import MAX_REQUEST_BYTES, Upstream
from optio.services.engine import Engine
from optio.services.passes import Pass, Passes

Route = Callable[[web.Request, Pass], Awaitable[web.StreamResponse]]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_STATUS = {Unauthenticated: 401, Forbidden: 403, Incurable: 403, Curable: 503}


def create_gateway(engine: Engine) -> web.Application:
    git = GitRoutes(engine.core.hosts, engine.pushes)
    models = ModelRoutes(engine.passes, engine.core.settings)
    upstream = Upstream()
    mcp = McpRoutes(engine.passes, upstream)
    routes: list[tuple[str, str, Route]] = [
        ("GET", "/git/{repo:.+}.git/info/refs", git.advertise),
        ("POST", "/git/{repo:.+}.git/git-upload-pack", git.upload_pack),
        ("POST", "/git/{repo:.+}.git/git-receive-pack", git.receive_pack),
        ("POST", "/models/anthropic/{route:v1/messages(/count_tokens)?}", models.forward),
        *((method, "/mcp/{name}", mcp.forward) for method in ("GET", "POST", "DELETE")),
    ]
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    for method, path, route in routes:
        app.router.add_route(method, path, _guarded(engine.passes, route))
    app.on_cleanup.append(lambda _: models.close())
    app.on_cleanup.append(lambda _: upstream.close())
    return app


def _guarded(passes: Passes, route: Route) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        token = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix(
            "Bearer "
        )
        try:
            holder = await passes.admit(token)
            guard = asyncio.create_task(_drop_when_revoked(passes, holder, request))
            try:
                return await route(request, holder)
            finally:
                guard.cancel()
        except Unavailable:
            return web.Response(status=503, text="Optio's database is unavailable.")
        except OptioError as error:
            status = next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 400)
            return web.Response(status=status, text=str(error))

    return handle


async def _drop_when_revoked(passes: Passes, holder: Pass, request: web.Request) -> None:
    await passes.until_revoked(holder)
    if request.transport:
        request.transport.close()
