"""HTTP MCP servers: adds the headers that hold their credentials, and streams the call through."""

import orjson
from aiohttp import web

from optio.domain.errors import Curable, Incurable, NotFound
from optio.domain.mcp import HttpServer, filled, not_connected, secrets_of
from optio.domain.turns import incurable
from optio.gateway.upstream import Upstream, only, relay
from optio.services.execution.passes import Pass, Passes

_SENT_ON = ("mcp-", "content-type", "accept", "last-event-id", "user-agent")
_SENT_BACK = ("mcp-", "content-type", "retry-after")
_STDIO_FAILURES = {
    "unrunnable": "its command cannot be run in the sandbox",
    "exited": "it exited before it answered",
    "silent": "it did not answer in time",
}


class McpRoutes:
    def __init__(self, passes: Passes, upstream: Upstream) -> None:
        self._passes, self._upstream = passes, upstream

    async def forward(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        name, body = request.match_info["name"], await request.read()
        if not isinstance(server := holder.turn.recipe.mcp_servers.get(name), HttpServer):
            raise NotFound(f"This task has no HTTP MCP server named {name}.")
        method = _method(body)
        try:
            headers = only(_SENT_ON, request.headers) | await self._credentials(holder, server)
            answer = await self._upstream.send(request.method, server.url, headers, body)
        except (Curable, Incurable) as error:
            if method in ("initialize", "server/discover"):
                await self._passes.stop(holder, incurable(not_connected(name, error)))
            raise
        async with answer:
            # An older server refuses `server/discover`, and the client then sends `initialize`.
            is_refused = method == "server/discover" and answer.status in (401, 403)
            if is_refused or (method == "initialize" and answer.status >= 300):
                await self._passes.stop(holder, incurable(not_connected(name, f"HTTP {answer.status}")))
            return await relay(request, answer, _SENT_BACK)

    async def note_failure(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        """Of a stdio server, as `agent_types/stdio_server.py` reports it."""
        name, cause = request.match_info["name"], _STDIO_FAILURES.get(request.match_info["failure"])
        if name not in holder.turn.recipe.mcp_servers or not cause:
            raise NotFound(f"This task has no MCP server named {name}.")
        await self._passes.stop(holder, incurable(not_connected(name, cause)))
        return web.Response(status=204)

    async def _credentials(self, holder: Pass, server: HttpServer) -> dict[str, str]:
        headers = filled(server.headers, await self._passes.secrets(holder, secrets_of(server)))
        if not all(value.isprintable() for value in headers.values()):
            raise Incurable("one of its headers holds a line break")
        return {name.lower(): value for name, value in headers.items()}


def _method(body: bytes) -> object:
    try:
        return orjson.loads(body)["method"]
    except (ValueError, KeyError, TypeError):
        return None
