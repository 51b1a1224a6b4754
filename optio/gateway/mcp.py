"""HTTP MCP servers: adds the headers that hold their credentials, and streams the call through."""

import asyncio
from importlib import import_module
from types import ModuleType

from aiohttp import web

from optio.db.database import Database
from optio.domain.errors import Curable, Incurable, NotFound
from optio.domain.loose_json import dig, parsed
from optio.domain.mcp import HttpServer, filled, not_connected, secrets_of
from optio.domain.runs import Kind
from optio.domain.staff import TOOLS_SERVER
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
    def __init__(self, passes: Passes, upstream: Upstream, db: Database) -> None:
        self._passes, self._upstream, self._db = passes, upstream, db
        self._app_tools: ModuleType | None = None

    async def forward(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        name, body = request.match_info["name"], await request.read()
        if name == TOOLS_SERVER and holder.run.kind is Kind.APP_TASK:
            return await self._serve_app_tools(request, holder)
        if not isinstance(server := holder.turn.recipe.mcp_servers.get(name), HttpServer):
            raise NotFound(f"This task has no HTTP MCP server named {name}.")
        method = dig(parsed(body), "method")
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

    async def _serve_app_tools(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        if request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})  # it sends nothing unasked
        # The `mcp` package takes most of a second to load, which no start of Optio should wait for.
        self._app_tools = self._app_tools or await asyncio.to_thread(import_module, "optio.gateway.app_tools")
        redact = await self._passes.redactor(holder)
        answer: web.Response = await self._app_tools.serve(request, self._db, holder, redact)
        return answer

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
