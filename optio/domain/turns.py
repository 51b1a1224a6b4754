"""How a turn ended, and what that means for its run."""

from dataclasses import dataclass
from enum import StrEnum

from optio.domain.runs import Attention, Move, State, ask_a_person
from optio.domain.values import Record

MAX_MISHAPS = 3
"""Lost sandboxes and conversations are not the agent's fault, so they have an allowance of their own."""


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    CURABLE = "curable"
    INCURABLE = "incurable"
    HELD = "held"
    LOST = "lost"
    FORGOTTEN = "forgotten"
    """The agent no longer has the conversation that it was asked to continue."""
    STOPPED = "stopped"


class Outcome(Record):
    ending: Ending
    message: str | None = None
    reason: Attention | None = None


SUCCEEDED = Outcome(ending=Ending.SUCCEEDED)
STOPPED = Outcome(ending=Ending.STOPPED, message="The agent was stopped.")


def curable(message: str) -> Outcome:
    return Outcome(ending=Ending.CURABLE, message=message)


def incurable(message: str) -> Outcome:
    return Outcome(ending=Ending.INCURABLE, message=message)


def held(reason: Attention, message: str) -> Outcome:
    return Outcome(ending=Ending.HELD, reason=reason, message=message)


@dataclass(frozen=True)
class Circumstances:
    started: bool
    retries_left: int
    mishaps: int


def settle(outcome: Outcome, run: Circumstances) -> Move:
    failure = "agent_failure" if run.started else "provisioning_permanent_failure"
    match outcome.ending:
        case Ending.SUCCEEDED:
            return Move(State.PR_OPENED, "pr_detected")
        case Ending.HELD if outcome.reason:
            return ask_a_person(outcome.reason, outcome.message or "")
        case Ending.CURABLE if run.retries_left > 0:
            return Move(State.QUEUED, "auto_retry" if run.started else "provisioning_retry", outcome.message)
        case Ending.LOST if run.mishaps < MAX_MISHAPS:
            return Move(State.QUEUED, "sandbox_lost", outcome.message)
        case Ending.FORGOTTEN if run.mishaps < MAX_MISHAPS:
            return Move(State.QUEUED, "conversation_lost", outcome.message)
        case _:
            return Move(State.FAILED, failure, outcome.message)
