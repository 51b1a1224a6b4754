"""OpenCode. Its models are named `provider/model`."""

import json
from collections.abc import Iterator
from typing import Any

from optio.agent_types import mcp
from optio.agent_types.base import JsonLinesAgent, Launch, Orders, flags
from optio.agent_types.entries import failure, said, text_of, tool_result, tool_use
from optio.domain.agents import LogEntry, LogType, Provider, Recipe, Report
from optio.domain.loose_json import dig
from optio.programs import NpmProgram

_SHA512 = """
    linux-x64    i1qh7VooLGML9xX6ud93y0JA8j/1aPeDYRKjsmYXrJX1TjIWHgBBMkEbEJPZthpWbsJg//XfBgR6Kb7+NPaJiQ==
    linux-arm64  u2HFRI6v1nNMVKiV34An8XrGBxJeZ+RCg2tYu3SqlGODKqKsr5RoEbaX1tnsfGb+rETh9AJVX9kS8dSZXPufsA==
    darwin-arm64 0MbSbKkmwVHtgP31GJyyECe6QVy4T7W4Wp7s2TsmXHTPPyf01ne3dWSX97X9dkNK28Lc6kt+zMPQUP/9GgDLZg==
    darwin-x64   +DO7IMPTCrX12UJXnL4pL3ckcwR6BR6f6tA9QIlVQ5nZx66T5U7FRMJT4n5rsOnJxLM/pZ2vfX1G8vrnvXO8FA==
"""
_DEFAULT_MODEL = "anthropic/claude-sonnet-4-6"
_ROUTES = {
    "anthropic": (Provider.ANTHROPIC, "/v1", "@ai-sdk/anthropic"),
    "google": (Provider.GEMINI, "/v1beta", "@ai-sdk/google"),
    "openai": (Provider.OPENAI, "", "@ai-sdk/openai"),
}
_ANY_OTHER = (Provider.OPENAI, "", "@ai-sdk/openai-compatible")
_MAKERS = {"claude": "anthropic", "gemini": "google"}
_SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")


class OpenCode(JsonLinesAgent):
    label = "OpenCode"
    program = NpmProgram.native("opencode", "bin/opencode", "opencode-{platform}", "1.19.5", _SHA512)
    conversation_paths = (".local/share/opencode/opencode.db*",)
    forgotten = "Session not found"

    def provider(self, recipe: Recipe) -> Provider:
        return _ROUTES.get(_split(recipe)[0], _ANY_OTHER)[0]

    def launch(self, orders: Orders) -> Launch:
        (maker, model), (servers, files) = _split(orders.recipe), mcp.watched(orders)
        provider, version, client = _ROUTES.get(maker, _ANY_OTHER)
        access = {"baseURL": orders.url_of(provider) + version, "apiKey": orders.token}
        config = {
            "provider": {maker: {"npm": client, "options": access, "models": {model: {}}}},
            "enabled_providers": [maker],
            "mcp": {name: _mcp_server(server) for name, server in servers.items()},
            "share": "disabled",
            "snapshot": False,  # its own undo history, a second copy of the worktree
        }
        options = {
            "--model": f"{maker}/{model}",
            "--agent": orders.recipe.mode,
            "--session": orders.conversation,
        }
        argv = [orders.program, "run", "--format", "json", "--auto", "--thinking", "--title", "task"]
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
        return Launch(argv + flags(options), env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}, files)

    def read_event(self, event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
        if isinstance(conversation := event.get("sessionID"), str) and not report.conversation:
            report.conversation = conversation
            yield LogEntry(LogType.SYSTEM, "OpenCode started.")
        match event:
            case {"type": "text", "part": {"text": str(text)}} if text:
                yield said(text, report)
            case {"type": "reasoning", "part": {"text": str(thought)}} if thought:
                yield LogEntry(LogType.THINKING, thought)
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)} as call}:
                yield tool_use(name, state.get("input"), call.get("callID"), report)
                output = text_of(state.get("output") or state.get("error"))
                failed = state.get("status") != "completed" or bool(dig(state, "metadata", "exit"))
                yield tool_result(output, call.get("callID"), failed=failed)
            case {"type": "step_start"}:
                # It tells of a tool only once that has ended, so a step that is cut may have run one.
                report.succeeded, report.used_tools = False, True
            case {"type": "step_finish", "part": {"reason": reason}}:
                report.succeeded = reason == "stop"
            case {"type": "error", "error": error}:
                message = dig(error, "data", "message") or dig(error, "name") or error
                yield failure(text_of(message), dig(error, "data", "statusCode"), report)


def _split(recipe: Recipe) -> tuple[str, str]:
    maker, _, model = (recipe.model or _DEFAULT_MODEL).partition("/")
    return (maker, model) if model else (_MAKERS.get(maker.partition("-")[0], "openai"), maker)


def _mcp_server(server: dict[str, Any]) -> dict[str, Any]:
    if server["type"] == "http":
        reach = server | {"type": "remote", "oauth": False}
    else:
        reach = {"type": "local", "command": [server["command"], *server["args"]]}
    return reach | {"timeout": mcp.START_TIMEOUT_S * 1000}
