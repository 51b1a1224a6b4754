"""What a pull request needs next."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from fnmatch import filter as matching

from optio.domain.pull_memory import Memory, at_head
from optio.domain.pull_standing import Family, OwnReview, change_requests, trusted_reviews, unreported
from optio.domain.pulls import Check, CheckState, Mergeability, PullState, Review, Rules, Snapshot, Verdict
from optio.domain.reviews import REVIEWER, ReviewTrigger
from optio.domain.runs import Attention, Move, State, ask_a_person
from optio.domain.text import cut

_CONFLICT_KEY = "conflict"


@dataclass(frozen=True)
class Policy:
    auto_merge: bool
    required_checks: tuple[str, ...]
    merge_without_checks: bool
    grace: timedelta
    settle: timedelta
    timeout: timedelta
    host_lag: timedelta
    """How long the host may be wrong, after a push, about a conflict or about a branch being up to date."""
    max_resumes: int
    """0 if the agent is never resumed unasked."""
    review: ReviewTrigger = ReviewTrigger.MANUAL
    needs_approval: bool = False
    """The review agent's, even if only a person starts it."""


def remember(memory: Memory, snapshot: Snapshot, policy: Policy, now: datetime) -> Memory:
    head = snapshot.pull.head_sha
    if head != memory.head_sha:
        if not memory.head_seen and now - memory.head_since < policy.grace:
            return memory  # the host may still be showing the commit before ours, with its checks
        memory = at_head(head, now, memory)
    if memory.base_sha not in ("", snapshot.base_sha):
        memory = memory.model_copy(update={"base_moved_at": now})
    checks = sorted(f"{check.name}={check.state}" for check in snapshot.checks)
    picture = repr((checks, snapshot.mergeability is Mergeability.CONFLICT))
    since = memory.picture_since if picture == memory.picture else now
    seen = {"head_seen": True, "base_sha": snapshot.base_sha, "picture": picture, "picture_since": since}
    return memory.model_copy(update=seen)


@dataclass(frozen=True)
class Wait:
    """Too soon to tell. A run that needs a person still does."""


@dataclass(frozen=True)
class Rest:
    """Nothing is wrong, and nothing is for Optio to do."""


@dataclass(frozen=True)
class Merge:
    """Or, if the host would refuse, update the branch or name the rule."""

    head_sha: str


@dataclass(frozen=True)
class StartReview:
    head_sha: str


@dataclass(frozen=True)
class Trouble:
    """What an agent could put right."""

    reviews: tuple[Review, ...]
    conflict: bool
    failed: tuple[Check, ...]
    objection: OwnReview | None = None

    @property
    def keys(self) -> list[str]:
        keys = {review.key for review in self.reviews} | {check.key for check in self.failed}
        if self.objection:
            keys.add(self.objection.key)
        if self.conflict:
            keys.add(_CONFLICT_KEY)
        return sorted(keys)


@dataclass(frozen=True)
class Fix:
    """Either queues the run, or asks a person, whose resume then gets the same briefing."""

    trouble: Trouble
    move: Move


Action = Wait | Rest | Merge | StartReview | Fix | Move


def decide(snapshot: Snapshot, family: Family, memory: Memory, policy: Policy, now: datetime) -> Action:
    """`memory` already includes this snapshot."""
    pull, quiet = snapshot.pull, now - memory.picture_since
    if pull.state is PullState.MERGED:
        return Move(State.COMPLETED, "pr_merged")
    if pull.state is PullState.CLOSED:
        return Move(State.FAILED, "pr_closed", "The pull request was closed without being merged.")
    if pull.head_sha != memory.head_sha:
        return Wait()
    conflict, requests = snapshot.mergeability is Mergeability.CONFLICT, change_requests(snapshot)
    if conflict and quiet < max(policy.settle, policy.host_lag):
        return Wait()
    own = family.review_of(pull.head_sha)
    trouble = Trouble(
        tuple(review for review in requests if review.steers and not _is_answered(review, memory)),
        conflict,
        tuple(check for check in snapshot.checks if check.state is CheckState.FAILED),
        own if own and own.objects else None,
    )
    if trouble.keys:
        return _fix(trouble, snapshot, memory, policy)
    if doubtful := _authors([review for review in requests if not review.steers]):
        return ask_a_person(
            Attention.CHANGES_REQUESTED,
            f"{doubtful} asked for changes, but Optio cannot confirm that they have write access. Resume the "
            "task with a prompt of your own, dismiss the review, or list a bot in trustedBots.",
        )
    head_age, needs_review = now - memory.head_since, not own and _wants_review(family, policy)
    if needs_review and (policy.review is ReviewTrigger.ON_PR or _has_passed(snapshot, policy, head_age)):
        return StartReview(pull.head_sha)
    if own and own.failure:
        return ask_a_person(
            Attention.MERGE_HELD,
            f"The review stopped without a verdict. Resume or retry it, or merge by hand. {own.failure}",
        )
    if not policy.auto_merge or pull.draft:
        return Rest()
    if waiting := _await_checks(snapshot, policy, head_age):
        return waiting
    if family.stopped:
        return ask_a_person(
            Attention.MERGE_HELD, f"The merge waits for subtasks that stopped: {', '.join(family.stopped)}."
        )
    if needs_review or family.unfinished or (own and own.is_under_way):
        return Rest()
    if policy.needs_approval and not own:
        return ask_a_person(
            Attention.MERGE_HELD,
            "The merge needs the review agent's approval, and reviewTrigger is manual. Ask for a review.",
        )
    if requests:
        return ask_a_person(
            Attention.MERGE_HELD,
            f"The agent has answered {_authors(requests)}. The merge waits until they approve, "
            "or their review is dismissed.",
        )
    if quiet < policy.settle or is_unsure(snapshot, memory, policy, now):
        return Wait()
    return Merge(pull.head_sha)


def _wants_review(family: Family, policy: Policy) -> bool:
    """Even a review that was asked for by hand stands until a later one approves."""
    last = family.review
    is_unsatisfied = last is not None and not (last.opinion and last.opinion.approves)
    return is_unsatisfied or policy.review is not ReviewTrigger.MANUAL


def _has_passed(snapshot: Snapshot, policy: Policy, head_age: timedelta) -> bool:
    """A commit that has had its time to get a check, and got none, has nothing left to pass."""
    return _await_checks(snapshot, replace(policy, merge_without_checks=True), head_age) is None


def is_unsure(snapshot: Snapshot, memory: Memory, policy: Policy, now: datetime) -> bool:
    """Whether the host is still working out if the branch can merge. No event says when it has."""
    is_lagging = memory.base_moved_at is not None and now - memory.base_moved_at < policy.host_lag
    return is_lagging or snapshot.mergeability is Mergeability.UNKNOWN


def _is_answered(review: Review, memory: Memory) -> bool:
    """The agent was given it, and the head has moved since."""
    return review.id <= memory.heard.get(review.author, 0) and not memory.has_handled(review.key)


def _fix(trouble: Trouble, snapshot: Snapshot, memory: Memory, policy: Policy) -> Fix:
    news = Trouble(
        tuple(review for review in trouble.reviews if not memory.has_handled(review.key)),
        trouble.conflict and not memory.has_handled(_CONFLICT_KEY),
        tuple(check for check in trouble.failed if not memory.has_handled(check.key)),
        trouble.objection if trouble.objection and not memory.has_handled(trouble.objection.key) else None,
    )
    if news.keys and memory.resumes < policy.max_resumes:
        reason, what = _describe(news, snapshot)
        return Fix(news, Move(State.QUEUED, f"auto_resume_{reason}", what))
    if not news.keys:
        advice = "The agent's last turn changed nothing. Read its answer, and resume it with a prompt."
    elif policy.max_resumes:
        advice = (
            f"Automatic resumes have reached their limit of {policy.max_resumes}. Resume the task to go on."
        )
    else:
        advice = "Resume the task to have the agent put that right, or set autoResume on the repo."
    reason, what = _describe(trouble, snapshot)
    return Fix(trouble, ask_a_person(reason, f"{what} {advice}"))


def _describe(trouble: Trouble, snapshot: Snapshot) -> tuple[Attention, str]:
    found = {}
    askers = [REVIEWER] if trouble.objection else []
    askers += [review.author for review in trouble.reviews]
    if askers:
        found[Attention.CHANGES_REQUESTED] = f"{', '.join(askers)} asked for changes."
    if trouble.conflict:
        found[Attention.CONFLICTS] = f"The branch conflicts with {snapshot.pull.base_branch}."
    if trouble.failed:
        found[Attention.CI_FAILING] = (
            f"Checks failed: {cut(', '.join(each.name for each in trouble.failed), 2000)}."
        )
    return next(iter(found)), " ".join(found.values())


def _await_checks(snapshot: Snapshot, policy: Policy, head_age: timedelta) -> Action | None:
    absent = ", ".join(unreported(snapshot, policy.required_checks))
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


def held_by(rules: Rules, snapshot: Snapshot, refusal: str | None = None) -> Move:
    pull, passed = snapshot.pull, [each.name for each in snapshot.checks if each.state is CheckState.PASSED]
    lacking = rules.approvals - sum(
        review.verdict is Verdict.APPROVED for review in trusted_reviews(snapshot)
    )
    demands = [f"{lacking} more approving review{'s' * (lacking > 1)}"] if lacking > 0 else []
    demands += [
        f"the check {name}" for name in rules.checks if not (name in passed or matching(passed, name))
    ]
    demands += rules.others
    said = [refusal or "A branch protection rule holds the merge."]
    if demands:
        said.append(f"{pull.base_branch} asks for: {', '.join(demands)}.")
    elif not refusal:
        said.append(
            "The host does not tell Optio which; the pull request's page does. Often it is an approval."
        )
    if "approv" in " ".join(said) and not pull.author.endswith("[bot]"):
        said.append(
            f"It was opened with the token of {pull.author}, who cannot approve their own pull request. "
            "Ask someone else, or give Optio an account or a GitHub App of its own."
        )
    return ask_a_person(Attention.MERGE_HELD, " ".join([*said, "Optio merges once the host allows it."]))


def next_look(memory: Memory, policy: Policy, now: datetime, busy_gap: timedelta) -> timedelta:
    """Often just after a change, and ever more rarely while nothing happens."""
    quiet = now - memory.picture_since
    is_busy = f"={CheckState.PENDING}" in memory.picture and now - memory.head_since < policy.timeout
    gap = min(max(quiet / 4, busy_gap / 15), busy_gap if is_busy else busy_gap * 20)
    return min(gap, policy.settle - quiet) if quiet < policy.settle else gap


def _authors(reviews: Collection[Review]) -> str:
    return ", ".join(review.author for review in reviews)


def _named(snapshot: Snapshot, state: CheckState) -> str:
    return ", ".join(check.name for check in snapshot.checks if check.state is state)
