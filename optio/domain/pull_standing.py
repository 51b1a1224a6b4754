"""What checks, reviewers and subtasks say of a pull request."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import UUID

from optio.domain.pulls import CheckState, Review, Snapshot, Verdict
from optio.domain.reviews import Opinion


@dataclass(frozen=True)
class OwnReview:
    id: UUID
    head_sha: str
    opinion: Opinion | None = None
    failure: str | None = None

    @property
    def is_under_way(self) -> bool:
        return not (self.opinion or self.failure)

    @property
    def objects(self) -> bool:
        return self.opinion is not None and not self.opinion.approves

    @property
    def key(self) -> str:
        return f"own review {self.id}"


@dataclass(frozen=True)
class Family:
    """What the task's subtasks have to say about its merge."""

    review: OwnReview | None = None
    """The latest."""
    unfinished: tuple[str, ...] = ()
    stopped: tuple[str, ...] = ()

    def review_of(self, head_sha: str) -> OwnReview | None:
        return self.review if self.review and self.review.head_sha == head_sha else None


def is_trusted_bot(login: str, bots: Collection[str]) -> bool:
    return any(bot.casefold().removeprefix("@") == login.casefold() for bot in bots)


def trusting(snapshot: Snapshot, bots: Collection[str]) -> Snapshot:
    reviews = (
        replace(review, trusted=True, steers=True) if is_trusted_bot(review.author, bots) else review
        for review in snapshot.reviews
    )
    return replace(snapshot, reviews=tuple(reviews))


def change_requests(snapshot: Snapshot) -> list[Review]:
    return [review for review in trusted_reviews(snapshot) if review.verdict is Verdict.CHANGES_REQUESTED]


def unreported(snapshot: Snapshot, required: Collection[str]) -> list[str]:
    reported = {check.name.casefold() for check in snapshot.checks}
    return [name for name in required if name.casefold() not in reported]


def checks_status(snapshot: Snapshot) -> str:
    states = {check.state for check in snapshot.checks}
    if states <= {CheckState.PASSED}:
        return "passing" if states else "none"
    return "pending" if CheckState.PENDING in states and CheckState.FAILED not in states else "failing"


def review_status(snapshot: Snapshot, own: OwnReview | None = None) -> str:
    verdicts = {review.verdict for review in trusted_reviews(snapshot)}
    if own and own.opinion:
        verdicts.add(Verdict.APPROVED if own.opinion.approves else Verdict.CHANGES_REQUESTED)
    for verdict in (Verdict.CHANGES_REQUESTED, Verdict.APPROVED):
        if verdict in verdicts:
            return verdict
    return "pending" if snapshot.reviews or own else "none"


def trusted_reviews(snapshot: Snapshot) -> list[Review]:
    return [review for review in snapshot.reviews if review.trusted]
