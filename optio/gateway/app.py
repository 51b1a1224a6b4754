"""The gateway's HTTP side. It accepts only a live turn's token, and drops a request when that is revoked."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from optio.db.database import Unavailable
from optio.domain.agents import Provider
from optio.domain.errors import Incurable, OptioError
from optio.domain.workflows import CURRENT_RUN
from optio.gateway.git import GitRoutes
from optio.gateway.lfs import LfsRoutes
from optio.gateway.mcp import McpRoutes
from optio.gateway.models import ModelRoutes
from optio.gateway.providers import error_body, token_in
from optio.gateway.upstream import MAX_REQUEST_BYTES, Upstream
from optio.kit.background import meanwhile
from optio.services.engine import Engine
from optio.services.execution.passes import Pass, Passes

Route = Callable[[web.Request, Pass], Awaitable[web.StreamResponse]]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def create_gateway(engine: Engine) -> web.Application:
    git = GitRoutes(engine.core.hosts, engine.pushes)
    lfs = LfsRoutes(git, engine.core.vault)
    upstream = Upstream()
    models = ModelRoutes(engine.passes, upstream, engine.core.settings)
    mcp = McpRoutes(engine.passes, upstream, engine.core.db)
    routes: list[tuple[str, str, Route]] = [
        ("GET", "/git/{repo:.+}/info/refs", git.advertise),
        ("POST", "/git/{repo:.+}/git-upload-pack", git.upload_pack),
        ("POST", "/git/{repo:.+}/git-receive-pack", git.receive_pack),
        ("POST", "/git/{repo:.+}/info/lfs/objects/batch", lfs.batch),
        ("*", "/lfs/{object}", lfs.transfer),
        ("*", f"/models/{{provider:{'|'.join(Provider)}}}/{{route:.*}}", models.forward),
        *((method, "/mcp/{name}", mcp.forward) for method in ("GET", "POST", "DELETE")),
        ("POST", "/mcp/{name}/{failure}", mcp.note_failure),
    ]
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    for method, path, route in routes:
        app.router.add_route(method, path, _guarded(engine.passes, route))
    app.on_cleanup.append(lambda _: models.close())
    app.on_cleanup.append(lambda _: upstream.close())
    app.on_cleanup.append(lambda _: lfs.close())
    return app


def _guarded(passes: Passes, route: Route) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            holder = await passes.admit(token_in(request.headers))
            CURRENT_RUN.set(holder.run.id)
            with meanwhile(_drop_when_revoked(passes, holder, request)):
                return await route(request, holder)
        except Unavailable:
            return _refusal(request, 503, "Optio's database is unavailable.")
        except OptioError as error:
            status = 403 if isinstance(error, Incurable) else error.http_status
            return _refusal(request, status, str(error))

    return handle


def _refusal(request: web.Request, status: int, message: str) -> web.Response:
    """In the form that the caller shows to its user."""
    if provider := request.match_info.get("provider"):
        return web.json_response(error_body(provider, status, message), status=status)
    return web.Response(status=status, text=message)


async def _drop_when_revoked(passes: Passes, holder: Pass, request: web.Request) -> None:
    await passes.until_revoked(holder)
    if request.transport:
        request.transport.close()
