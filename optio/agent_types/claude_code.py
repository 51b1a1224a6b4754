"""Anthropic's Claude Code."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

from optio.agent_types import mcp
from optio.agent_types.base import JsonLinesAgent, Launch, ModelKey, Orders, flags
from optio.agent_types.entries import failure, said, text_of, tool_result, tool_use
from optio.domain.agents import LogEntry, LogType, Provider, Recipe, Report
from optio.domain.loose_json import count, dig
from optio.domain.secrets import CLAUDE_TOKEN, rejected
from optio.domain.usage import Usage
from optio.programs import NpmProgram

_MOST_HEARD = 100
_SHA512 = """
    linux-x64    hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA==
    linux-arm64  Ygp6cwBQruDgABJMGuNqU9vzBke06TY2XnS6TWr+7LgQfiKSBwqrrTFmKCICdVQRZIw1+Z8OToxAMqvUq+caEg==
    darwin-arm64 ygAGn2BPSlrr3kACiuPG5P3keIb4MEJaUFVWIdquH2Y+3cTrIwWKCowp1HqBfQi3UUS+q0YCMK0v3LqucM0Q2A==
    darwin-x64   4+KFh39Rxp5rUTftGUZS4abMb0rtfyhvRVd/6NWoktIBsE+lmfMMVMmGipq1NKS+oUIRRyvpqfkBM54PYA9quw==
"""


class ClaudeCode(JsonLinesAgent):
    label = "Claude Code"
    program = NpmProgram.native(
        "claude", "claude", "@anthropic-ai/claude-code-{platform}", "2.1.358", _SHA512
    )
    conversation_paths = (".claude/projects",)
    forgotten = "No conversation found with session ID"
    takes_messages = True

    def as_input(self, text: str, message_id: UUID | None = None) -> str:
        message = {"role": "user", "content": [{"type": "text", "text": text}]}
        return json.dumps({"type": "user", "message": message, "uuid": str(message_id or uuid4())}) + "\n"

    def provider(self, recipe: Recipe) -> Provider:
        return Provider.ANTHROPIC

    def credential(self, recipe: Recipe, available: Collection[str]) -> ModelKey:
        key = Provider.ANTHROPIC.key_name
        if CLAUDE_TOKEN in available and key not in available:
            return ModelKey(CLAUDE_TOKEN, routed=False)
        return ModelKey(key, routed=True)

    def launch(self, orders: Orders) -> Launch:
        recipe, mcp_config = orders.recipe, orders.mcp_config
        servers, files = mcp.watched(orders)
        options = {
            "--mcp-config": mcp_config,
            "--model": recipe.model,
            "--effort": recipe.effort,
            "--max-turns": recipe.max_turns,
            "--resume": orders.conversation,
        }
        argv = [orders.program, "--print", "--output-format", "stream-json", "--verbose"]
        argv += ["--input-format", "stream-json", "--replay-user-messages"]
        argv += ["--dangerously-skip-permissions", "--strict-mcp-config", *flags(options)]
        env = {
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "IS_SANDBOX": "1",  # or it refuses to skip permissions as root
            "MCP_TIMEOUT": str(mcp.START_TIMEOUT_S * 1000),
        }
        if CLAUDE_TOKEN in orders.secrets:
            env[CLAUDE_TOKEN] = orders.secrets[CLAUDE_TOKEN]
        else:
            env["ANTHROPIC_BASE_URL"] = orders.url_of(Provider.ANTHROPIC)
            env["ANTHROPIC_API_KEY"] = orders.token
        if not recipe.thinking:
            env["MAX_THINKING_TOKENS"] = "0"
        return Launch(argv, env, files | {mcp_config: json.dumps({"mcpServers": servers})})

    def read_event(self, event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                yield from _read_blocks("assistant", blocks, report)
            case {"type": "user", "isReplay": True, "uuid": str(message_id)}:
                with suppress(ValueError):
                    report.heard = [*report.heard[-_MOST_HEARD:], UUID(message_id)]
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from _read_blocks("user", blocks, report)
            case {"type": "system", "subtype": "init", "session_id": str(conversation)}:
                report.conversation, model = conversation, event.get("model")
                yield LogEntry(LogType.SYSTEM, f"Claude Code started with {model}.", {"model": model})
                yield from mcp.check(event.get("mcp_servers"), report)
            case {"type": "system", "subtype": "api_retry"}:
                cause = event.get("error_status") or event.get("error")
                yield LogEntry(LogType.SYSTEM, f"A model call failed ({cause}), and will be tried again.")
                if cause == 401:  # it would try for three minutes; the gateway stops a turn on a key sooner
                    report.fatal = rejected("Anthropic", CLAUDE_TOKEN)
            case {"type": "result"}:
                yield from _read_result(event, report)


def _read_blocks(role: str, blocks: list[Any], report: Report) -> Iterator[LogEntry]:
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)} if role == "assistant":
                yield said(text, report)
            case {"type": "thinking", "thinking": str(thought)} if thought:
                yield LogEntry(LogType.THINKING, thought)
            case {"type": "tool_use", "name": str(name)}:
                yield tool_use(name, block.get("input"), block.get("id"), report)
            case {"type": "tool_result"}:
                output, failed = text_of(block.get("content")), block.get("is_error") is True
                yield tool_result(output, block.get("tool_use_id"), failed=failed)


def _read_result(event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
    # The subtype is "success" even after an API error.
    if event.get("is_error") is False:
        report.succeeded, report.answer = True, text_of(event.get("result"))
    else:
        report.succeeded, errors = False, event.get("errors")
        listed = "; ".join(map(str, errors)) if isinstance(errors, list) else ""
        message = text_of(event.get("result")) or listed or str(event.get("subtype"))
        report.answer, report.at_turn_limit = None, event.get("subtype") == "error_max_turns"
        yield failure(message, event.get("api_error_status"), report)
    # `modelUsage` and `total_cost_usd` count the conversation's earlier turns too.
    if isinstance(models := event.get("model_usage_since_last_result"), dict):
        report.usage = [*report.usage, *(_usage(model, used) for model, used in models.items())]
    totals = {
        "cost": event.get("total_cost_usd"),
        "turns": event.get("num_turns"),
        "durationMs": event.get("duration_ms"),
        "isError": not report.succeeded,
    }
    yield LogEntry(LogType.INFO, f"Claude Code ended at turn {totals['turns']}.", totals)


def _usage(model: str, used: Any) -> Usage:
    read, written = count(used, "cacheReadInputTokens"), count(used, "cacheCreationInputTokens")
    cost = dig(used, "costUSD")
    return Usage(
        model=model,
        input_tokens=count(used, "inputTokens") + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=count(used, "outputTokens"),
        cost_usd=Decimal(str(cost)) if isinstance(cost, float) and 0 < cost < 1e6 else None,
    )
