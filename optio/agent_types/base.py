"""What Optio needs of an agent type."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from optio.domain.agents import LogEntry, LogType, Recipe, Report
from optio.domain.mcp import StdioServer, filled, not_connected
from optio.domain.turns import SUCCEEDED, Ending, Outcome, curable, incurable
from optio.programs import NpmProgram

_CANNOT_RUN = (126, 127)
_PASSING_STATUSES = (408, 409, 429)


@dataclass(frozen=True)
class Briefing:
    recipe: Recipe
    program: str
    """The CLI's path in the sandbox."""
    home: str
    gateway_url: str
    token: str
    conversation: str | None
    """The conversation to continue."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Those that the agent gets."""

    @property
    def mcp_servers(self) -> dict[str, dict[str, Any]]:
        """In the common `mcpServers` format, as the sandbox reaches them."""
        through_gateway = {"type": "http", "headers": {"Authorization": f"Bearer {self.token}"}}
        return {
            name: server.model_dump() | {"env": filled(server.env, self.secrets)}
            if isinstance(server, StdioServer)
            else through_gateway | {"url": f"{self.gateway_url}/mcp/{name}"}
            for name, server in self.recipe.mcp_servers.items()
        }


@dataclass(frozen=True)
class Launch:
    """The prompt arrives on stdin."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    merge_stderr: bool = False


class AgentType(ABC):
    program: ClassVar[NpmProgram | None] = None
    key_name: ClassVar[str | None] = None
    """The secret without which it cannot work."""
    conversation_paths: ClassVar[Sequence[str]] = ()
    """What it keeps under its home, and needs in order to continue a conversation."""

    @abstractmethod
    def launch(self, briefing: Briefing) -> Launch: ...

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
    def read_event(self, event: dict[str, Any], report: Report) -> Iterable[LogEntry]: ...

    def read(self, line: str, report: Report) -> Iterable[LogEntry]:
        try:
            event = json.loads(
                line
            )  # unlike orjson, it takes the half surrogates that JavaScript's cuts leave
        except (ValueError, RecursionError):
            event = None
        if isinstance(event, dict):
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
        if exit_code in _CANNOT_RUN:
            return incurable(
                f"{self.label} cannot be run in the sandbox: {said}. Check the copy on OPTIO_AGENT_PATH, "
                "or remove it to have Optio fetch its own."
            )
        if report.at_turn_limit:
            return incurable(f"{self.label} reached its limit of turns. Resume the task, or raise maxTurns.")
        status = report.error_status or 0
        is_lasting = 400 <= status < 500 and status not in _PASSING_STATUSES
        return (incurable if is_lasting else curable)(f"{self.label} failed: {said}")


def check_mcp_servers(servers: Any, report: Report) -> Iterator[LogEntry]:
    """Of a CLI's own list of servers, each with its `name` and `status`."""
    for server in servers if isinstance(servers, list) else ():
        match server:
            case {"name": str(name), "status": "failed" | "needs-auth" as status} if not report.fatal:
                report.fatal = not_connected(name, server.get("error") or f"its status is {status}")
                yield LogEntry(LogType.ERROR, report.fatal)


def tool_use(name: str, arguments: Any, call_id: Any) -> LogEntry:
    known = arguments if isinstance(arguments, dict) else {}
    subjects = (known.get(key) for key in ("command", "file_path", "path", "pattern", "url", "query"))
    subject = next((value for value in subjects if isinstance(value, str)), None)
    details = {"toolName": name, "toolInput": arguments, "toolUseId": call_id}
    return LogEntry(LogType.TOOL_USE, f"{name}: {subject}" if subject else name, details)


def text_of(content: Any) -> str:
    """Of a string, or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content if isinstance(block, dict))
    return "" if content is None else str(content)
