"""What an agent is given, and what it reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from optio.domain.building import Build
from optio.domain.errors import Invalid
from optio.domain.mcp import McpServers, secrets_of
from optio.domain.usage import Usage
from optio.domain.values import AnyCase, ModelName, Record

DEFAULT_GEMINI_MODEL = "gemini-2.5-pro"


class AgentName(StrEnum):
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"
    COPILOT = "copilot"
    GEMINI = "gemini"
    OPENCODE = "opencode"
    COMMAND = "command"


AgentChoice = Annotated[AgentName, AnyCase]


class Provider(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    GEMINI = "gemini"

    @property
    def key_name(self) -> str:
        return f"{self.upper()}_API_KEY"

    def headers_for(self, key: str) -> dict[str, str]:
        return {
            Provider.ANTHROPIC: {"x-api-key": key},
            Provider.OPENAI: {"authorization": f"Bearer {key}"},
            Provider.GEMINI: {"x-goog-api-key": key},
        }[self]


class Purpose(StrEnum):
    """Only a turn that is to work may push."""

    WORK = "work"
    PLAN = "plan"
    REVIEW = "review"


class Recipe(Record):
    """How one turn's agent is run: the task's own choices laid over those of its repo."""

    agent_type: AgentName
    purpose: Purpose = Purpose.WORK
    command: str | None = None
    model: str | None = None
    instructions: str | None = None
    """A named agent's standing instructions."""
    max_turns: int | None = None
    effort: str | None = None
    thinking: bool = True
    mode: str | None = None
    """Gemini's approval mode, or OpenCode's agent."""
    secrets: list[str] = Field(default_factory=list)
    mcp_servers: McpServers = Field(default_factory=dict)
    stall_threshold_ms: int | None = None
    build: Build = Field(default_factory=Build)
    submodules: list[str] = Field(default_factory=list)
    """The other repos on its host that the turn may read, by full name. Known once it has a worktree."""

    @property
    def named_secrets(self) -> list[str]:
        """The agent's own, and those of its MCP servers."""
        return [*self.secrets, *(name for server in self.mcp_servers.values() for name in secrets_of(server))]


class AgentSettings(Record):
    claude_model: ModelName = "opus"
    claude_context_window: Literal["200k", "1m"] = "1m"
    claude_thinking: bool = True
    claude_effort: Literal["low", "medium", "high", "xhigh", "max"] = "high"
    codex_model: ModelName | None = None
    codex_effort: Literal["low", "medium", "high", "xhigh"] | None = None
    copilot_model: ModelName | None = None
    copilot_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    gemini_model: ModelName = DEFAULT_GEMINI_MODEL
    gemini_approval_mode: Literal["default", "auto_edit", "yolo"] = "yolo"
    """Nobody is there to approve, so only `yolo` lets Gemini run commands."""
    opencode_model: ModelName | None = None
    opencode_provider: ModelName | None = None
    """For a model that is not written as `provider/model`."""
    opencode_agent: ModelName | None = None


def with_agent_settings(recipe: Recipe, settings: AgentSettings) -> Recipe:
    """A model that the recipe already names stands."""
    recipe = recipe.model_copy()
    match recipe.agent_type:
        case AgentName.CLAUDE_CODE:
            # Of Claude Code's aliases, only these two have a long-context form.
            is_long = settings.claude_context_window == "1m" and settings.claude_model in ("opus", "sonnet")
            recipe.model = recipe.model or settings.claude_model + ("[1m]" if is_long else "")
            recipe.effort, recipe.thinking = settings.claude_effort, settings.claude_thinking
        case AgentName.CODEX:
            recipe.model, recipe.effort = recipe.model or settings.codex_model, settings.codex_effort
        case AgentName.COPILOT:
            recipe.model, recipe.effort = recipe.model or settings.copilot_model, settings.copilot_effort
        case AgentName.GEMINI:
            recipe.model, recipe.mode = recipe.model or settings.gemini_model, settings.gemini_approval_mode
        case AgentName.OPENCODE:
            recipe.model, recipe.mode = recipe.model or settings.opencode_model, settings.opencode_agent
            if recipe.model and "/" not in recipe.model and settings.opencode_provider:
                recipe.model = f"{settings.opencode_provider}/{recipe.model}"
    return recipe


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
    heard: list[UUID] = Field(default_factory=list)
    """The messages that it has taken in while at work."""
    usage: list[Usage] = Field(default_factory=list)
    """The CLI's own figures for this turn. They count only when its calls did not pass the gateway."""
    steps: dict[str, int] = Field(default_factory=dict)
    """The steps in the log. The turn's offset runs through them all, and this is where each begins."""
    unfinished: str = Field("", exclude=True)
    """Text of which more is to come. It may end in half a secret, so it is never stored."""
