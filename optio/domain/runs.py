"""A run's states, and the moves between them."""

from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID


class Kind(StrEnum):
    REPO_TASK = "repo-task"
    STANDALONE_RUN = "workflow-run"
    APP_TASK = "app-task"


class TaskType(StrEnum):
    CODING = "coding"
    REVIEW = "review"
    STEP = "step"
    CHILD = "child"


class State(StrEnum):
    PENDING = "pending"
    WAITING_ON_DEPS = "waiting_on_deps"
    QUEUED = "queued"
    PROVISIONING = "provisioning"
    RUNNING = "running"
    PR_OPENED = "pr_opened"
    NEEDS_ATTENTION = "needs_attention"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Attention(StrEnum):
    """Why a run needs a person. The value is also the trigger of the event that says so."""

    PLAN_READY = "plan_review"
    NO_CHANGE = "completed_without_pr"
    COMMIT_REJECTED = "commit_rejected"
    PUSH_REFUSED = "push_refused"
    PULL_REFUSED = "pr_refused"
    INTERRUPTED = "sandbox_lost"
    OVER_BUDGET = "over_budget"
    CONFLICTS = "merge_conflicts"
    CI_FAILING = "ci_failing"
    CHANGES_REQUESTED = "review_changes_requested"
    UNCHECKED = "checks_missing"
    MERGE_HELD = "merge_held"
    PULL_UNREADABLE = "pr_unreadable"
    IN_REVIEW = "in_review"
    ASKED = "agent_blocked"
    AGENT_FAILED = "agent_failed"
    AGENT_UNAVAILABLE = "agent_unavailable"


ABOUT_THE_PULL = {
    Attention.CONFLICTS,
    Attention.CI_FAILING,
    Attention.CHANGES_REQUESTED,
    Attention.UNCHECKED,
    Attention.MERGE_HELD,
    Attention.PULL_UNREADABLE,
}
"""These pass by themselves once the pull request is put right."""

WORKING = {State.PROVISIONING, State.RUNNING}
ENDED = {State.COMPLETED, State.FAILED, State.CANCELLED}
WATCHED = {State.PR_OPENED, State.NEEDS_ATTENTION, State.FAILED}
STOPPED_SHORT = {State.NEEDS_ATTENTION, State.FAILED, State.CANCELLED}
RESUMABLE = {State.NEEDS_ATTENTION, State.FAILED}
RETRYABLE = RESUMABLE | {State.PENDING, State.PROVISIONING, State.PR_OPENED, State.CANCELLED}

_OUTCOMES = {State.QUEUED, State.PR_OPENED, State.NEEDS_ATTENTION, *ENDED}
MOVES: dict[State, set[State]] = {
    State.PENDING: {State.QUEUED, State.WAITING_ON_DEPS, State.CANCELLED},
    State.WAITING_ON_DEPS: {State.QUEUED, State.FAILED, State.CANCELLED},
    State.QUEUED: {State.WAITING_ON_DEPS, State.PROVISIONING, State.FAILED, State.CANCELLED},
    State.PROVISIONING: {State.RUNNING, State.QUEUED, State.NEEDS_ATTENTION, State.FAILED, State.CANCELLED},
    State.RUNNING: _OUTCOMES,
    State.PR_OPENED: _OUTCOMES - {State.PR_OPENED},
    State.NEEDS_ATTENTION: _OUTCOMES,
    State.FAILED: {State.QUEUED, State.COMPLETED},
    State.CANCELLED: {State.QUEUED},
    State.COMPLETED: set(),
}

FORCE_REDO = "force_redo"
"""The one trigger that may queue a run from any state."""

MARKED_DONE = "marked_done"
_MARKS = (MARKED_DONE, Attention.IN_REVIEW, Attention.ASKED, Attention.AGENT_UNAVAILABLE)
"""These may move an app task that has yet to run."""


@dataclass(frozen=True)
class Move:
    to: State
    trigger: str
    message: str | None = None

    def allowed_from(self, state: State) -> bool:
        may_wait = self.to is State.WAITING_ON_DEPS and State.QUEUED in MOVES[state]
        is_mark = self.trigger in _MARKS and state in (State.QUEUED, State.PROVISIONING)
        return self.to in MOVES[state] or may_wait or is_mark or self.trigger == FORCE_REDO


def ask_a_person(reason: Attention, message: str) -> Move:
    return Move(State.NEEDS_ATTENTION, reason, message)


def task_branch(task_id: UUID, redone_in_attempt: int | None = None) -> str:
    return f"optio/task-{task_id}" + (f"-{redone_in_attempt}" if redone_in_attempt else "")
