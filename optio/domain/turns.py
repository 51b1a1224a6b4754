"""How a turn ended, and what that means for its run."""

from dataclasses import dataclass
from enum import StrEnum

from optio.domain.errors import Incurable, KeyRejected
from optio.domain.runs import Attention, Move, State, ask_a_person
from optio.domain.values import Record

MAX_MISHAPS = 3
"""Lost sandboxes and conversations are not the agent's fault, so they have an allowance of their own."""


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    NOTHING_TO_DO = "nothing_to_do"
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
    rejected_secret: str | None = None


SUCCEEDED = Outcome(ending=Ending.SUCCEEDED)
STOPPED = Outcome(ending=Ending.STOPPED, message="The agent was stopped.")


def curable(message: str) -> Outcome:
    return Outcome(ending=Ending.CURABLE, message=message)


def incurable(message: str) -> Outcome:
    return Outcome(ending=Ending.INCURABLE, message=message)


def failed_by(error: Incurable) -> Outcome:
    secret = error.secret_name if isinstance(error, KeyRejected) else None
    return Outcome(ending=Ending.INCURABLE, message=str(error), rejected_secret=secret)


def held(reason: Attention, message: str) -> Outcome:
    return Outcome(ending=Ending.HELD, reason=reason, message=message)


@dataclass(frozen=True)
class Circumstances:
    started: bool
    retries_left: int
    mishaps: int
    has_pull: bool
    may_repeat: bool
    """False if the turn may have had effects that a second run would have again."""


def settle(outcome: Outcome, run: Circumstances) -> Move:
    message = outcome.message or ""
    match outcome.ending:
        case Ending.SUCCEEDED if run.has_pull:
            return Move(State.PR_OPENED, "pr_detected")
        case Ending.SUCCEEDED | Ending.NOTHING_TO_DO:
            return Move(State.COMPLETED, "agent_success", outcome.message)
        case Ending.HELD if outcome.reason:
            return ask_a_person(outcome.reason, message)
        case Ending.LOST if not run.may_repeat:
            advice = "The agent may already have had effects. Check them, then retry or cancel."
            return ask_a_person(Attention.INTERRUPTED, f"{message} {advice}")
        case Ending.CURABLE if run.retries_left > 0 and not run.may_repeat:
            advice = "It may have had effects, so it was not retried. If that is safe, set `repeatable`."
            return Move(State.FAILED, "agent_failure", f"{message}\n{advice}")
        case Ending.CURABLE if run.retries_left > 0:
            return Move(State.QUEUED, "auto_retry" if run.started else "provisioning_retry", message)
        case Ending.LOST if run.mishaps < MAX_MISHAPS:
            return Move(State.QUEUED, "sandbox_lost", message)
        case Ending.FORGOTTEN if run.mishaps < MAX_MISHAPS:
            return Move(State.QUEUED, "conversation_lost", message)
        case _:
            return Move(
                State.FAILED, "agent_failure" if run.started else "provisioning_permanent_failure", message
            )
