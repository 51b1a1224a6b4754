"""Anthropic's Claude Code."""

import json
from collections.abc import Iterator
from typing import Any

from optio.agent_types.base import Briefing, JsonLinesAgent, Launch, check_mcp_servers, text_of, tool_use
from optio.domain.agents import LogEntry, LogType, Report
from optio.programs import NpmPackage, NpmProgram

_VERSION = "2.1.358"
_SHA512 = {
    "linux-x64": "hJzq7K+oWwLZAe6VlpCAvk2WE3ZQKybzSveBE3a+9VD5ICQHkoc+J5wu1aiabJuTafMImHES9i9CQYI6LfF1KA==",
    "linux-arm64": "Ygp6cwBQruDgABJMGuNqU9vzBke06TY2XnS6TWr+7LgQfiKSBwqrrTFmKCICdVQRZIw1+Z8OToxAMqvUq+caEg==",
    "darwin-arm64": "ygAGn2BPSlrr3kACiuPG5P3keIb4MEJaUFVWIdquH2Y+3cTrIwWKCowp1HqBfQi3UUS+q0YCMK0v3LqucM0Q2A==",
    "darwin-x64": "4+KFh39Rxp5rUTftGUZS4abMb0rtfyhvRVd/6NWoktIBsE+lmfMMVMmGipq1NKS+oUIRRyvpqfkBM54PYA9quw==",
}


class ClaudeCode(JsonLinesAgent):
    label = "Claude Code"
    program = NpmProgram(
        command="claude",
        path_in_package="claude",
        packages={
            platform: NpmPackage(f"@anthropic-ai/claude-code-{platform}", _VERSION, f"sha512-{digest}")
            for platform, digest in _SHA512.items()
        },
    )
    key_name = "ANTHROPIC_API_KEY"
    conversation_paths = (".claude/projects",)
    forgotten = "No conversation found with session ID"

    def launch(self, briefing: Briefing) -> Launch:
        recipe, mcp_config = briefing.recipe, f"{briefing.home}/mcp.json"
        argv = [briefing.program, "--print", "--output-format", "stream-json", "--verbose"]
        argv += ["--dangerously-skip-permissions", "--strict-mcp-config", "--mcp-config", mcp_config]
        options = {
            "--model": recipe.model,
            "--effort": recipe.effort,
            "--max-turns": recipe.max_turns,
            "--resume": briefing.conversation,
        }
        for flag, value in options.items():
            argv += [flag, str(value)] if value else []
        env = {
            "ANTHROPIC_BASE_URL": f"{briefing.gateway_url}/models/anthropic",
            "ANTHROPIC_API_KEY": briefing.token,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "IS_SANDBOX": "1",  # or it refuses to skip permissions as root
        }
        env |= {} if recipe.thinking else {"MAX_THINKING_TOKENS": "0"}
        return Launch(argv, env, {mcp_config: json.dumps({"mcpServers": briefing.mcp_servers})})

    def read_event(self, event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
        match event:
            case {"type": "assistant" | "user" as role, "message": {"content": list(blocks)}}:
                yield from _read_blocks(role, blocks, report)
            case {"type": "system", "subtype": "init", "session_id": str(conversation)}:
                report.conversation, model = conversation, event.get("model")
                yield LogEntry(LogType.SYSTEM, f"Claude Code started with {model}.", {"model": model})
                yield from check_mcp_servers(event.get("mcp_servers"), report)
            case {"type": "system", "subtype": "api_retry"}:
                cause = event.get("error_status") or event.get("error")
                yield LogEntry(LogType.SYSTEM, f"A model call failed ({cause}), and will be tried again.")
            case {"type": "result"}:
                yield from _read_result(event, report)


def _read_blocks(role: str, blocks: list[Any], report: Report) -> Iterator[LogEntry]:
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)} if role == "assistant":
                report.answer = text
                yield LogEntry(LogType.TEXT, text)
            case {"type": "thinking", "thinking": str(thought)} if thought:
                yield LogEntry(LogType.THINKING, thought)
            case {"type": "tool_use", "name": str(name)}:
                report.used_tools = True
                yield tool_use(name, block.get("input"), block.get("id"))
            case {"type": "tool_result"}:
                details = {"toolUseId": block.get("tool_use_id"), "isError": block.get("is_error") is True}
                yield LogEntry(LogType.TOOL_RESULT, text_of(block.get("content")), details)


def _read_result(event: dict[str, Any], report: Report) -> Iterator[LogEntry]:
    # The subtype is "success" even after an API error.
    report.succeeded = event.get("is_error") is False
    if report.succeeded:
        report.answer = text_of(event.get("result"))
    else:
        errors, status = event.get("errors"), event.get("api_error_status")
        listed = "; ".join(map(str, errors)) if isinstance(errors, list) else ""
        report.error = text_of(event.get("result")) or listed or str(event.get("subtype"))
        report.error_status = status if isinstance(status, int) else None
        report.at_turn_limit = event.get("subtype") == "error_max_turns"
        report.answer = None
        yield LogEntry(LogType.ERROR, report.error)
    totals = {
        "cost": event.get("total_cost_usd"),
        "turns": event.get("num_turns"),
        "durationMs": event.get("duration_ms"),
        "isError": not report.succeeded,
    }
    yield LogEntry(LogType.INFO, f"Claude Code ended at turn {totals['turns']}.", totals)
