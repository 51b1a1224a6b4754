"""What Optio needs of an agent type."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, ClassVar
from uuid import UUID

from optio.domain.agents import LogEntry, LogType, Provider, Recipe, Report
from optio.domain.loose_json import parsed
from optio.domain.turns import SUCCEEDED, Ending, Outcome, curable, incurable
from optio.programs import NpmProgram

CANNOT_RUN = (126, 127)
_PASSING_STATUSES = (408, 409, 429)


@dataclass(frozen=True)
class Orders:
    recipe: Recipe
    program: str
    """The CLI's path in the sandbox."""
    home: str
    gateway_url: str
    token: str
    conversation: str | None
    """The conversation to continue."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Those that the agent gets, with its credential if that cannot be routed."""

    @property
    def cache(self) -> str:
        """A folder that the sandbox's turns share."""
        return str(PurePosixPath(self.home).parent.with_name("cache"))

    @property
    def mcp_config(self) -> str:
        return f"{self.home}/mcp.json"

    def url_of(self, provider: Provider) -> str:
        return f"{self.gateway_url}/models/{provider}"


@dataclass(frozen=True)
class ModelKey:
    name: str
    routed: bool
    """The gateway holds it. Otherwise it goes to the CLI, whose own figures are then its usage."""


@dataclass(frozen=True)
class Launch:
    """The prompt arrives on stdin."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    merge_stderr: bool = False


class AgentType(ABC):
    program: ClassVar[NpmProgram | None] = None
    conversation_paths: ClassVar[Sequence[str]] = ()
    """What it keeps under its home, and needs in order to continue a conversation. Globs are allowed."""

    takes_messages: ClassVar[bool] = False
    """Whether it reads more from stdin while at work. It then runs until its stdin is closed."""

    def as_input(self, text: str, message_id: UUID | None = None) -> str:
        """The prompt, or a later message, as the CLI reads it."""
        return text

    def may_call(self, recipe: Recipe, provider: Provider) -> bool:
        return True

    def credential(self, recipe: Recipe, available: Collection[str]) -> ModelKey | None:
        """The secret without which it cannot work, given the names of those that are set."""
        return None

    @abstractmethod
    def launch(self, orders: Orders) -> Launch: ...

    @abstractmethod
    def read(self, line: str, report: Report) -> Iterable[LogEntry]:
        """Turn one line of output into log entries, uncut, and note in `report` what it says."""

    @abstractmethod
    def judge(self, exit_code: int, stderr: str, report: Report) -> Outcome: ...


class JsonLinesAgent(AgentType):
    """A CLI that prints one event a line. It succeeded only if it both said so and exited with 0."""

    label: ClassVar[str]
    forgotten: ClassVar[str]
    """What it says of a conversation that it does not have."""

    @abstractmethod
    def provider(self, recipe: Recipe) -> Provider: ...

    def may_call(self, recipe: Recipe, provider: Provider) -> bool:
        return provider is self.provider(recipe)

    def credential(self, recipe: Recipe, available: Collection[str]) -> ModelKey:
        return ModelKey(self.provider(recipe).key_name, routed=True)

    @abstractmethod
    def read_event(self, event: dict[str, Any], report: Report) -> Iterable[LogEntry]: ...

    def read(self, line: str, report: Report) -> Iterable[LogEntry]:
        if isinstance(event := parsed(line), dict):
            return self.read_event(event, report)
        return [LogEntry(LogType.TEXT, line)] if line.strip() else []

    def judge(self, exit_code: int, stderr: str, report: Report) -> Outcome:
        if report.fatal:
            return incurable(report.fatal)
        if exit_code == 0 and report.succeeded:
            return SUCCEEDED
        said = report.error or stderr.strip() or f"it exited with code {exit_code} and gave no result"
        if self.forgotten in f"{said}\n{stderr}":
            return Outcome(ending=Ending.FORGOTTEN, message="The conversation is gone, so a new one begins.")
        if exit_code in CANNOT_RUN:
            return incurable(
                f"{self.label} cannot be run in the sandbox: {said}. Check the copy on OPTIO_AGENT_PATH, "
                "or remove it to have Optio fetch its own."
            )
        if report.at_turn_limit:
            return incurable(f"{self.label} reached its limit of turns. Resume the task, or raise maxTurns.")
        status = report.error_status or 0
        is_lasting = 400 <= status < 500 and status not in _PASSING_STATUSES
        return (incurable if is_lasting else curable)(f"{self.label} failed: {said}")


def flags(options: Mapping[str, object]) -> list[str]:
    """Of those that are set."""
    return [word for flag, value in options.items() if value for word in (flag, str(value))]
