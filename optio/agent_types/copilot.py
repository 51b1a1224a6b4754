"""GitHub's Copilot CLI: on GitHub's own backend, or on a provider's key."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any
from uuid import uuid4

from optio.agent_types import mcp
from optio.agent_types.base import JsonLinesAgent, Launch, ModelKey, Orders, flags
from optio.agent_types.entries import failure, said, text_of, tool_result, tool_use
from optio.domain.agents import LogEntry, LogType, Provider, Recipe, Report
from optio.domain.loose_json import count, dig
from optio.domain.secrets import COPILOT_TOKEN
from optio.domain.usage import Usage
from optio.programs import NpmProgram

_SHA512 = """
    linux-x64    eGHPbsP0p2QgfVZCjtbGBFZPBOJQ0DN7xIbBRAo7oG8b1zfLirQIdfI4h8Iy68Dv2cKJGJZg2/EO7W7KpIMJOw==
    linux-arm64  5rO0B2/AduCekrE+aUzipySKZxZY2b/tVRZ8Suy8ymPFNC0Q7HQiQ8DZhxj+3RhHR8rU2Z8KOJVAbtMlROX6+A==
    darwin-arm64 M4Jwxvw9CzxQUVoAz4UFbwFw9SpjUXbMzD481ifFJ+o/GXYJy5+sYxWRSfGhPA9e/w4DlWxdpkSQFnagl/AYbA==
    darwin-x64   n4jBdS+QxrXWiQ9v9tUBZUcJ0hlWVG75Qs3Gzo25BRzlWQSSd5eCNrfOVf4Cr95mAK/L54dne+8rSwASNRG7qA==
"""
_MODEL_ON_A_KEY = "gpt-5.5"

# Copilot names its conversation only on its last line, and writes usage to a file, as totals of all turns.
_ADD_EVENTS = r"""
    conversation=$1 file="$HOME/.copilot/session-state/$1.usage.json"; shift
    totals() { if [ -s "$file" ]; then tr -d '\n' <"$file"; else echo null; fi; }
    printf '{"type": "optio.start", "sessionId": "%s"}\n' "$conversation"
    before=$(totals)
    "$@" --usage-output-file "$file"; code=$?
    printf '\n{"type": "optio.usage", "before": %s, "after": %s}\n' "$before" "$(totals)"
    exit $code
"""


class Copilot(JsonLinesAgent):
    label = "Copilot"
    program = NpmProgram.native("copilot", "copilot", "@github/copilot-{platform}", "1.0.102", _SHA512)
    conversation_paths = (".copilot/session-state",)
    forgotten = "No session, task, or name matched"

    def provider(self, recipe: Recipe) -> Provider:
        return Provider.ANTHROPIC if (recipe.model or "").startswith("claude") else Provider.OPENAI

    def credential(self, recipe: Recipe, available: Collection[str]) -> ModelKey:
        key = self.provider(recipe).key_name
        if COPILOT_TOKEN in available or key not in available:
            return ModelKey(COPILOT_TOKEN, routed=False)
        return ModelKey(key, routed=True)

    def launch(self, orders: Orders) -> Launch:
        recipe, mcp_config = orders.recipe, orders.mcp_config
        servers, files = mcp.watched(orders)
        extras = {"tools": ["*"], "timeout": mcp.START_TIMEOUT_S * 1000}
        files[mcp_config] = json.dumps({"mcpServers": {name: servers[name] | extras for name in servers}})
        conversation = orders.conversation or str(uuid4())
        argv = ["sh", "-c", _ADD_EVENTS, "sh", conversation, orders.program, "--output-format", "json"]
        argv += ["--allow-all", "--no-ask-user", "--no-auto-update", "--disable-client-telemetry"]
        argv += ["--disable-builtin-mcps", "--no-remote-export", "--additional-mcp-config", f"@{mcp_config}"]
        argv += [f"--resume={conversation}" if orders.conversation else f"--session-id={conversation}"]
        argv += flags({"--model": recipe.model, "--reasoning-effort": recipe.effort})
        token = orders.secrets.get(COPILOT_TOKEN)
        env = {COPILOT_TOKEN: token} if token else self._through_gateway(orders)
        return Launch(argv, env | {"COPILOT_PKG_CACHE_HOME": orders.cache}, files)  # it unpacks 234 MB

    def _through_gateway(self, orders: Orders) -> dict[str, str]:
        provider, model = self.provider(orders.recipe), orders.recipe.model or _MODEL_ON_A_KEY
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_MODEL": model,
            "COPILOT_PROVIDER_TYPE": provider,
            "COPILOT_PROVIDER_BASE_URL": orders.url_of(provider),
            "COPILOT_PROVIDER_API_KEY": orders.token,
            "COPILOT_PROVIDER_WIRE_API": "responses" if re.match("gpt-[5-9]", model) else "completions",
        }

    def read_event(self, event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
        match event.get("type"), event.get("data", event):
            case "optio.start", {"sessionId": str(conversation)}:
                report.conversation = conversation
                yield LogEntry(LogType.SYSTEM, "Copilot started.")
            case "session.mcp_servers_loaded", {"servers": servers}:
                yield from mcp.check(servers, report)
            case "assistant.reasoning", {"content": str(thought)} if thought:
                yield LogEntry(LogType.THINKING, thought)
            case "assistant.message", {"content": str(text)} if text:
                yield said(text, report)
            case "tool.execution_start", {"toolName": str(name)} as call:
                yield tool_use(name, call.get("arguments"), call.get("toolCallId"), report)
            case "tool.execution_complete", dict(call):
                output = text_of(dig(call, "result", "content") or dig(call, "error", "message"))
                failed = not call.get("success") or bool(dig(call, "shellExecution", "exitCode"))
                yield tool_result(output, call.get("toolCallId"), failed=failed)
            case "session.info", {"infoType": "model_retry", "message": str(message)}:
                yield LogEntry(LogType.SYSTEM, message)
            case "session.error", {"message": str(message)} as error:
                yield failure(message, error.get("statusCode"), report)
            case "result", {"sessionId": str(conversation), "exitCode": code}:
                report.conversation, report.succeeded = conversation, code == 0
            case "optio.usage", {"before": before, "after": {"modelMetrics": dict(models)} as after}:
                report.usage = [_usage(model, before, after) for model in models]


def _usage(model: str, before: Any, after: Any) -> Usage:
    def grown(name: str) -> int:
        path = ("modelMetrics", model, "usage", name)
        return max(0, count(after, *path) - count(before, *path))

    return Usage(
        model=model,
        input_tokens=grown("inputTokens"),
        cache_read_tokens=grown("cacheReadTokens"),
        cache_write_tokens=grown("cacheWriteTokens"),
        output_tokens=grown("outputTokens"),
        cost_usd=None,
    )
