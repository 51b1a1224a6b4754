"""OpenAI's Codex."""

import json
import re
from collections.abc import Iterator
from typing import Any

from optio.agent_types import mcp
from optio.agent_types.base import JsonLinesAgent, Launch, Orders
from optio.agent_types.entries import failure, said, text_of, tool_result, tool_use
from optio.domain.agents import LogEntry, LogType, Provider, Recipe, Report
from optio.programs import NpmProgram

_SHA512 = """
    linux-x64    DRvCCqRt4krDATyxcEYVHHniCshGkSlDOAyZXp0APe1y9F3ZFlDnNKZSnGVtQVUPhjR/h5t4GeT8jCp/kUnfFw==
    linux-arm64  vjnkpPe0ZsQRgJSin3gjQ7pxkwXwjNKl6JCVna1aATurelz76ezktRGvjhkZY+T8GK/bGsjFiBgVAtOXt1nM1Q==
    darwin-arm64 3oTLmYi96o82dAFaxdxj0k1csY1Jw4if54aIrYUB1rE5UWNPv/mLzCQW9R4HjsVkuAOn4PUltYc41IJMDBh/9Q==
    darwin-x64   bOV0V5q7fUYrZngA2WTbhifGigA1OR4ihub5oBkiokG8uBtoeBoZm7cg4icYQPhqpcB/tuR2doKMa9xZKSFpuQ==
"""
_DEFAULT_MODEL = "gpt-5.5"


class Codex(JsonLinesAgent):
    label = "Codex"
    program = NpmProgram.native("codex", "vendor/*/bin/codex", "@openai/codex", "0.177.4-{platform}", _SHA512)
    conversation_paths = (".codex/sessions",)
    forgotten = "no rollout found"

    def provider(self, recipe: Recipe) -> Provider:
        return Provider.OPENAI

    def launch(self, orders: Orders) -> Launch:
        servers, files = mcp.watched(orders)
        argv = [orders.program, "exec", "--json", "--dangerously-bypass-approvals-and-sandbox"]
        argv += ["--skip-git-repo-check", "--model", orders.recipe.model or _DEFAULT_MODEL]
        argv += ["resume", orders.conversation, "-"] if orders.conversation else []
        # The built-in provider would first try a WebSocket, for seven seconds.
        gateway = {"name": "Optio", "base_url": orders.url_of(Provider.OPENAI), "env_key": "OPENAI_API_KEY"}
        config = {
            "model_provider": "optio",
            "model_providers": {"optio": gateway | {"wire_api": "responses"}},
            "mcp_servers": {name: _mcp_server(server) for name, server in servers.items()},
            "shell_environment_policy": {"ignore_default_excludes": True},  # or it hides the task's secrets
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": {"plugins": False},  # or it clones a catalogue from GitHub at each start
        } | ({"model_reasoning_effort": orders.recipe.effort} if orders.recipe.effort else {})
        files[f"{orders.home}/.codex/config.toml"] = "\n".join(_toml_pairs(config))
        return Launch(argv, {"OPENAI_API_KEY": orders.token}, files)

    def read_event(self, event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
        match event:
            case {"type": "thread.started", "thread_id": str(conversation)}:
                report.conversation = conversation
                yield LogEntry(LogType.SYSTEM, "Codex started.")
            case {"type": "item.started", "item": dict(item)}:
                yield from _read_start(item, report)
            case {"type": "item.completed", "item": dict(item)}:
                yield from _read_end(item, report)
            case {"type": "error", "message": str(message)}:  # may be only a retry
                yield LogEntry(LogType.SYSTEM, message)
            case {"type": "turn.completed"}:
                report.succeeded = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                yield failure(message, _status(message), report)


def _read_start(item: dict[str, Any], report: Report) -> Iterator[LogEntry]:
    match item:
        case {"type": "command_execution", "command": command}:
            yield tool_use("shell", {"command": command}, item.get("id"), report)
        case {"type": "mcp_tool_call", "server": str(server), "tool": str(tool)}:
            yield tool_use(f"{server}.{tool}", item.get("arguments"), item.get("id"), report)


def _read_end(item: dict[str, Any], report: Report) -> Iterator[LogEntry]:
    call_id, failed = item.get("id"), item.get("status") == "failed"
    match item:
        case {"type": "agent_message", "text": str(text)}:
            yield said(text, report)
        case {"type": "reasoning", "text": str(thought)}:
            yield LogEntry(LogType.THINKING, thought)
        case {"type": "command_execution", "aggregated_output": output}:
            yield tool_result(text_of(output), call_id, failed=failed)
        case {"type": "mcp_tool_call", "result": {"content": output}} | {"error": {"message": output}}:
            yield tool_result(text_of(output), call_id, failed=failed)
        case {"type": "file_change", "changes": [{"path": path}, *_] as changes}:
            yield tool_use("apply_patch", {"path": path, "changes": changes}, call_id, report)
        case {"type": "web_search", "query": query}:
            yield tool_use("web_search", {"query": query}, call_id, report)
        case {"type": "error", "message": str(warning)}:
            yield LogEntry(LogType.SYSTEM, warning)


def _status(message: str) -> int | None:
    """Of a 400, Codex prints the body alone."""
    found = re.search(r"\bstatus:? (\d{3})\b", message)
    return int(found[1]) if found else 400 if "invalid_request_error" in message else None


def _mcp_server(server: dict[str, Any]) -> dict[str, Any]:
    if server["type"] == "http":
        reach = {"url": server["url"], "http_headers": server["headers"]}
    else:
        reach = {"command": server["command"], "args": server["args"], "env_vars": mcp.WAY_OUT}
    return reach | {"required": True, "startup_timeout_sec": mcp.START_TIMEOUT_S}


def _toml_pairs(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml_pairs(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}"
