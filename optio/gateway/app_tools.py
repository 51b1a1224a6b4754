"""The MCP server with an app task's Data and task tools. It keeps no session, so any worker may answer."""

import asyncio
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message

from optio.db.database import Database
from optio.domain.apps.errors import failure_of
from optio.domain.encoding import to_json
from optio.domain.staff import TOOLS_SERVER
from optio.domain.text import Redactor
from optio.domain.values import storable
from optio.services.apps import tools
from optio.services.execution.passes import Pass

_LISTED = types.ListToolsResult(
    tools=[
        types.Tool(name=name, description=kind.__doc__, input_schema=kind.model_json_schema())
        for name, kind in tools.TOOLS.items()
    ]
)


async def serve(request: web.Request, db: Database, holder: Pass, redact: Redactor) -> web.StreamResponse:
    async def list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return _LISTED

    async def call_tool(
        _: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            arguments = storable(asked.arguments or {})
            answer = await tools.call(db, holder.turn, asked.name, arguments, redact)
        except Exception as error:
            said = types.TextContent(text=failure_of(error).body["error"])
            return types.CallToolResult(content=[said], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=to_json(answer).decode())])

    server = Server(TOOLS_SERVER, on_list_tools=list_tools, on_call_tool=call_tool)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        return await _through_asgi(request, manager)


async def _through_asgi(request: web.Request, manager: StreamableHTTPSessionManager) -> web.Response:
    """The `mcp` package speaks ASGI, and the gateway is aiohttp's."""
    unread: list[Message] = [{"type": "http.request", "body": await request.read()}]
    sent: list[Message] = []

    async def receive() -> Message:
        return unread.pop() if unread else await asyncio.Future()

    async def send(message: Message) -> None:
        sent.append(message)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "query_string": b""}
    await manager.handle_request(scope | {"headers": headers}, receive, send)
    start, *pieces = sent
    return web.Response(
        status=start["status"],
        headers=[(name.decode(), value.decode()) for name, value in start["headers"]],
        body=b"".join(piece.get("body", b"") for piece in pieces),
    )
