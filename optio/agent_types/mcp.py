"""A turn's MCP servers, as its sandbox reaches them."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from optio.agent_types.base import Orders
from optio.agent_types.stdio_server import PATIENCE_S
from optio.domain.agents import LogEntry, LogType, Report
from optio.domain.mcp import StdioServer, filled, not_connected

Servers = dict[str, dict[str, Any]]
"""In the common `mcpServers` format."""

START_TIMEOUT_S = PATIENCE_S + 10
"""For the CLI, which must not give a server up before Optio does."""
WAY_OUT = ["http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]
"""What a stdio server needs of the environment, which some CLIs hide from it."""


def plain(orders: Orders) -> Servers:
    return {
        name: server.model_dump() | {"env": filled(server.env, orders.secrets)}
        if isinstance(server, StdioServer)
        else {"type": "http"} | _at_gateway(orders, name)
        for name, server in orders.recipe.mcp_servers.items()
    }


def watched(orders: Orders) -> tuple[Servers, dict[str, str]]:
    """With each stdio server behind `stdio_server.py`, and the files that this takes."""
    servers, script = plain(orders), f"{orders.home}/mcp/stdio_server.py"
    needed: dict[str, str] = {}
    for name, server in servers.items():
        if server["type"] == "stdio":
            config = f"{orders.home}/mcp/{name}.json"
            needed |= {script: _script(), config: json.dumps(server | _at_gateway(orders, name))}
            servers[name] = {"type": "stdio", "command": "python3", "args": ["-IS", script, config]}
    return servers, needed


def check(statuses: Any, report: Report) -> Iterator[LogEntry]:
    """Of a CLI's own list of servers, each with its `name` and `status`."""
    for server in statuses if isinstance(statuses, list) else ():
        match server:
            case {"name": str(name), "status": "failed" | "needs-auth" as status} if not report.fatal:
                report.fatal = not_connected(name, f"its status is {status}")
                yield LogEntry(LogType.ERROR, report.fatal)


def _at_gateway(orders: Orders, name: str) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {orders.token}"}
    return {"url": f"{orders.gateway_url}/mcp/{name}", "headers": headers}


@cache
def _script() -> str:
    return (files(__package__) / "stdio_server.py").read_text()
