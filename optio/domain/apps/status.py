"""An app task's status, which is a view of its run's state."""

from enum import StrEnum

from optio.domain.errors import Conflict
from optio.domain.runs import MARKED_DONE, Attention, Move, State

MAX_RESULT = 20_000
MAX_STARTS_A_MINUTE = 10
MAX_OPEN = 25
STARTED = "app_task_start"
"""The trigger of an app task's first move."""
POSTPONED = "The agent will pick this up when the company's scheduling allows."


class Status(StrEnum):
    """As an app sees it."""

    WAITING = "waiting"
    WORKING = "working"
    NEEDS_REVIEW = "needs_review"
    BLOCKED = "blocked"
    DONE = "done"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in (Status.DONE, Status.CANCELLED)


class Mark(StrEnum):
    """What an agent or a person sets."""

    TODO = "todo"
    IN_REVIEW = "in_review"
    BLOCKED = "blocked"
    DONE = "done"


_STATUS_OF = {
    State.RUNNING: Status.WORKING,
    State.NEEDS_ATTENTION: Status.BLOCKED,
    State.FAILED: Status.BLOCKED,
    State.COMPLETED: Status.DONE,
    State.CANCELLED: Status.CANCELLED,
}
MOVE_OF = {
    Mark.IN_REVIEW: Move(
        State.NEEDS_ATTENTION, Attention.IN_REVIEW, "The agent's answer is ready for review."
    ),
    Mark.BLOCKED: Move(State.NEEDS_ATTENTION, Attention.ASKED, "The agent needs a person."),
    Mark.DONE: Move(State.COMPLETED, MARKED_DONE),
}


def status_of(state: State, attention_reason: str | None) -> Status:
    if attention_reason == Attention.IN_REVIEW:
        return Status.NEEDS_REVIEW
    return _STATUS_OF.get(state, Status.WAITING)


def require_open(state: State) -> None:
    if (status := status_of(state, None)).is_final:
        raise Conflict(f"this task is already {status}")


def result_of(status: Status, comment: str | None) -> str | None:
    if status not in (Status.DONE, Status.NEEDS_REVIEW) or not comment:
        return None
    return comment if len(comment) <= MAX_RESULT else comment[:MAX_RESULT] + "…"


def for_app_task(move: Move) -> Move:
    """How a turn's end moves an app task. Only its agent or a person finishes one, and it never fails."""
    if move.to is State.COMPLETED:
        return MOVE_OF[Mark.IN_REVIEW]
    if move.to is State.FAILED:
        return Move(State.NEEDS_ATTENTION, Attention.AGENT_FAILED, move.message)
    return move
