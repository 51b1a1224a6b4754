"""The names and payloads that workflows share with the rest of Optio. Payloads hold only ids."""

from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from uuid import UUID

from optio.domain.runs import Kind

WORKFLOW_OF = {Kind.REPO_TASK: "RepoTask", Kind.STANDALONE_RUN: "StandaloneRun", Kind.APP_TASK: "AppTask"}
HEARTBEAT_TIMEOUT = timedelta(seconds=5)
"""How long a dead worker goes unnoticed."""
CURRENT_RUN: ContextVar[UUID | str] = ContextVar("run")
"""The run that this step or request is for. Log lines carry it."""
LOOK_AGAIN = "look_again"
"""The only signal. It carries nothing, so one that is lost, late or repeated does no harm."""


class Activity(StrEnum):
    READ_STAGE = "read_stage"
    TAKE_TURN = "take_turn"
    RUN_AGENT = "run_agent"
    PUSH_WORK = "push_work"
    OPEN_PULL = "open_pull"
    POST_VERDICT = "post_verdict"
    CLOSE_TURN = "close_turn"
    WATCH_PULL = "watch_pull"
    CANCEL_RUN = "cancel_run"
    FIRE_SCHEDULE = "fire_schedule"


@dataclass(frozen=True)
class Attempt:
    run_id: UUID
    number: int

    @property
    def workflow_id(self) -> str:
        return f"task-{self.run_id}-{self.number}"


def run_of(workflow_id: str) -> str:
    """Empty for a workflow that is no attempt."""
    return workflow_id.removeprefix("task-").rpartition("-")[0] if workflow_id.startswith("task-") else ""


@dataclass(frozen=True)
class Stage:
    """What an attempt has left to do. With none of these, nothing."""

    turn_id: UUID | None = None
    is_review: bool = False
    has_open_pull: bool = False
    may_continue: bool = False
    """An app task that is not finished, so that a person may give it another turn."""
