"""Google's Gemini CLI."""

import json
from collections.abc import Iterator
from typing import Any

from optio.agent_types import mcp
from optio.agent_types.base import JsonLinesAgent, Launch, Orders, flags
from optio.agent_types.entries import failure, said, text_of, tool_result, tool_use
from optio.domain.agents import DEFAULT_GEMINI_MODEL, LogEntry, LogType, Provider, Recipe, Report
from optio.domain.loose_json import dig
from optio.domain.turns import Outcome
from optio.programs import NpmProgram

_SHA512 = "xPmxRGr5Aur4/Kru8qdLNYxpXgc68UcHeQiu4Kt96HqH+5SMU32ND66tZCtgTkYeCC2uKrGP6MzIepOk/yl5ww=="
_LONGEST_TEXT = 1 << 20


class Gemini(JsonLinesAgent):
    label = "Gemini"
    program = NpmProgram.on_node("gemini", "bundle/gemini.js", "@google/gemini-cli", "0.72.0", _SHA512)
    conversation_paths = (".gemini/projects.json", ".gemini/tmp/*/chats", ".gemini/tmp/*/.project_root")
    forgotten = "Error resuming session"

    def provider(self, recipe: Recipe) -> Provider:
        return Provider.GEMINI

    def launch(self, orders: Orders) -> Launch:
        recipe, (servers, files) = orders.recipe, mcp.watched(orders)
        options = {
            "--model": recipe.model or DEFAULT_GEMINI_MODEL,
            "--approval-mode": recipe.mode or "yolo",
            "--resume": orders.conversation,
        }
        argv = [orders.program, "--output-format", "stream-json", "--skip-trust", *flags(options)]
        extras = {"trust": True, "env": {name: f"${name}" for name in mcp.WAY_OUT}}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"maxSessionTurns": recipe.max_turns or -1},
            "mcpServers": {name: server | extras for name, server in servers.items()},
        }
        env = {
            "GOOGLE_GEMINI_BASE_URL": orders.url_of(Provider.GEMINI),
            "GEMINI_API_KEY": orders.token,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",  # or it starts no MCP server
            "GEMINI_CLI_NO_RELAUNCH": "true",  # or it runs under a second Node
        }
        return Launch(argv, env, files | {f"{orders.home}/.gemini/settings.json": json.dumps(settings)})

    def read_event(self, event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
        match event:
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                report.unfinished += piece
                if len(report.unfinished) < _LONGEST_TEXT:
                    return
        if text := report.unfinished:
            report.unfinished = ""
            yield said(text, report)
        match event:
            case {"type": "init", "session_id": str(conversation)}:
                report.conversation, model = conversation, event.get("model")
                yield LogEntry(LogType.SYSTEM, f"Gemini started with {model}.", {"model": model})
            case {"type": "tool_use", "tool_name": str(name)}:
                yield tool_use(name, event.get("parameters"), event.get("tool_id"), report)
            case {"type": "tool_result"}:
                output = text_of(event.get("output") or dig(event, "error", "message"))
                yield tool_result(output, event.get("tool_id"), failed=event.get("status") != "success")
            case {"type": "error", "message": str(warning)}:
                yield LogEntry(LogType.SYSTEM, warning)
            case {"type": "result", "status": "success"}:
                report.succeeded = True
            case {"type": "result"}:
                report.at_turn_limit = dig(event, "error", "type") == "FatalTurnLimitedError"
                yield failure(text_of(dig(event, "error", "message") or "it gave no reason"), None, report)

    def judge(self, exit_code: int, stderr: str, report: Report) -> Outcome:
        # After a failed model call, it exits with the HTTP status modulo 256.
        status = exit_code + 256 if report.error else None
        return super().judge(exit_code, stderr, report.model_copy(update={"error_status": status}))
