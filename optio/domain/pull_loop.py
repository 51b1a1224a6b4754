"""What a pull request needs next."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from optio.domain.pulls import CheckState, Mergeability, PullState, Review, Snapshot, Verdict
from optio.domain.runs import Attention, Move, State, ask_a_person
from optio.domain.values import Record


def task_branch(task_id: UUID, redone_in_attempt: int | None = None) -> str:
    return f"optio/task-{task_id}" + (f"-{redone_in_attempt}" if redone_in_attempt else "")


@dataclass(frozen=True)
class Policy:
    auto_merge: bool
    required_checks: tuple[str, ...]
    merge_without_checks: bool
    grace: timedelta
    settle: timedelta
    timeout: timedelta


class Memory(Record):
    """What earlier looks saw. One look cannot tell "no CI" from "no checks yet"."""

    head_sha: str
    """The commit that was pushed, or the head that was seen since."""
    head_since: datetime
    head_seen: bool = False
    picture: str = ""
    picture_since: datetime
    resumes: int = 0


def pushed(head_sha: str, now: datetime, earlier: Memory | None = None) -> Memory:
    resumes = earlier.resumes if earlier else 0
    return Memory(head_sha=head_sha, head_since=now, picture_since=now, resumes=resumes)


def after_a_person(memory: Memory | None) -> Memory | None:
    return memory and memory.model_copy(update={"resumes": 0})


def remember(memory: Memory, snapshot: Snapshot, policy: Policy, now: datetime) -> Memory:
    head = snapshot.pull.head_sha
    if head != memory.head_sha:
        if not memory.head_seen and now - memory.head_since < policy.grace:
            return memory  # the host may still be showing the commit before ours, with its checks
        memory = pushed(head, now)
    checks = sorted(f"{check.name}={check.state}" for check in snapshot.checks)
    picture = repr((checks, snapshot.mergeability is Mergeability.CONFLICT))
    since = memory.picture_since if picture == memory.picture else now
    return memory.model_copy(update={"head_seen": True, "picture": picture, "picture_since": since})


@dataclass(frozen=True)
class Wait:
    """Too soon to tell. A run that needs a person still does."""


@dataclass(frozen=True)
class Rest:
    """Nothing is wrong, and nothing is for Optio to do."""


@dataclass(frozen=True)
class Merge:
    head_sha: str


Action = Wait | Rest | Merge | Move


def decide(snapshot: Snapshot, memory: Memory, policy: Policy, now: datetime) -> Action:
    """`memory` already includes this snapshot."""
    pull, settled = snapshot.pull, now - memory.picture_since >= policy.settle
    if pull.state is PullState.MERGED:
        return Move(State.COMPLETED, "pr_merged")
    if pull.state is PullState.CLOSED:
        return Move(State.FAILED, "pr_closed", "The pull request was closed without being merged.")
    if pull.head_sha != memory.head_sha:
        return Wait()
    if requests := change_requests(snapshot):
        return ask_a_person(
            Attention.CHANGES_REQUESTED,
            f"{', '.join(review.author for review in requests)} asked for changes. "
            "Resume the task to have the agent make them.",
        )
    if snapshot.mergeability is Mergeability.CONFLICT:
        advice = (
            f"The branch conflicts with {pull.base_branch}. Resume the task to have the agent merge it in."
        )
        return ask_a_person(Attention.CONFLICTS, advice) if settled else Wait()
    if failed := _named(snapshot, CheckState.FAILED):
        return ask_a_person(
            Attention.CI_FAILING,
            f"Checks failed: {failed}. Rerun them, or resume the task to have them fixed.",
        )
    if not policy.auto_merge or pull.draft:
        return Rest()
    return _await_checks(snapshot, policy, now - memory.head_since) or _merge(snapshot, settled)


def _await_checks(snapshot: Snapshot, policy: Policy, head_age: timedelta) -> Action | None:
    reported = {check.name.casefold() for check in snapshot.checks}
    absent = ", ".join(name for name in policy.required_checks if name.casefold() not in reported)
    if unfinished := _named(snapshot, CheckState.PENDING) or absent:
        if head_age < policy.timeout:
            return Rest()
        return ask_a_person(Attention.UNCHECKED, f"These checks have not finished in time: {unfinished}.")
    if halted := _named(snapshot, CheckState.HALTED):
        return ask_a_person(Attention.UNCHECKED, f"These checks need a rerun or an approval: {halted}.")
    if not snapshot.checks and head_age < policy.grace:
        return Rest()
    if not snapshot.checks and not policy.merge_without_checks:
        return ask_a_person(
            Attention.UNCHECKED,
            "No check has reported on this commit, so Optio will not merge it. Merge it yourself, "
            "or set mergeWithoutChecks on the repo if it has no CI.",
        )
    return None


def _merge(snapshot: Snapshot, settled: bool) -> Action:
    if not settled or snapshot.mergeability is Mergeability.UNKNOWN:
        return Wait()
    if snapshot.mergeability is Mergeability.BEHIND:
        return ask_a_person(Attention.MERGE_HELD, "The host wants the branch brought up to date first.")
    if snapshot.mergeability is Mergeability.BLOCKED:
        return ask_a_person(Attention.MERGE_HELD, "A branch protection rule holds the merge.")
    return Merge(snapshot.pull.head_sha)


def next_look(memory: Memory, policy: Policy, now: datetime, busy_gap: timedelta) -> timedelta:
    """Often just after a change, and ever more rarely while nothing happens."""
    quiet = now - memory.picture_since
    is_busy = f"={CheckState.PENDING}" in memory.picture and now - memory.head_since < policy.timeout
    gap = min(max(quiet / 4, busy_gap / 15), busy_gap if is_busy else busy_gap * 10)
    return min(gap, policy.settle - quiet) if quiet < policy.settle else gap


def change_requests(snapshot: Snapshot) -> list[Review]:
    return [review for review in _trusted(snapshot) if review.verdict is Verdict.CHANGES_REQUESTED]


def checks_status(snapshot: Snapshot) -> str:
    states = {check.state for check in snapshot.checks}
    if states <= {CheckState.PASSED}:
        return "passing" if states else "none"
    return "pending" if CheckState.PENDING in states and CheckState.FAILED not in states else "failing"


def review_status(snapshot: Snapshot) -> str:
    verdicts = {review.verdict for review in _trusted(snapshot)}
    for verdict in (Verdict.CHANGES_REQUESTED, Verdict.APPROVED):
        if verdict in verdicts:
            return verdict
    return "pending" if snapshot.reviews else "none"


def _trusted(snapshot: Snapshot) -> list[Review]:
    return [review for review in snapshot.reviews if review.trusted]


def _named(snapshot: Snapshot, state: CheckState) -> str:
    return ", ".join(check.name for check in snapshot.checks if check.state is state)
