"""What an agent is given, and what it reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from optio.domain.errors import Invalid
from optio.domain.mcp import McpServers
from optio.domain.values import AnyCase, Record


class AgentName(StrEnum):
    CLAUDE_CODE = "claude-code"
    COMMAND = "command"


AgentChoice = Annotated[AgentName, AnyCase]


class Recipe(Record):
    """How one turn's agent is run: the task's own choices laid over those of its repo."""

    agent_type: AgentName
    command: str | None = None
    model: str | None = None
    max_turns: int | None = None
    effort: str | None = None
    thinking: bool = True
    secrets: list[str] = []
    mcp_servers: McpServers = {}
    stall_threshold_ms: int | None = None


def require_command(agent_type: AgentName | None, command: str | None) -> None:
    if agent_type is AgentName.COMMAND and not command:
        raise Invalid("Agent type `command` needs the shell line to run, in the `command` field.")


class LogType(StrEnum):
    TEXT = "text"
    THINKING = "thinking"
    TOOL_USE = "tool_use"
    TOOL_RESULT = "tool_result"
    SYSTEM = "system"
    INFO = "info"
    ERROR = "error"


@dataclass(slots=True)
class LogEntry:
    type: LogType
    content: str
    metadata: dict[str, Any] | None = None


class Report(Record):
    """What the agent's output has said so far. It is stored with the offset that it was read up to."""

    conversation: str | None = None
    succeeded: bool = False
    answer: str | None = None
    error: str | None = None
    error_status: int | None = None
    """The model provider's HTTP status, if that was the error."""
    fatal: str | None = None
    """Why the turn must be stopped now, as one that another try cannot cure."""
    at_turn_limit: bool = False
    used_tools: bool = False
