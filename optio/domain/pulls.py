"""A pull request as a git host shows it at one moment, in words that all hosts share."""

from dataclasses import dataclass
from enum import StrEnum


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class Mergeability(StrEnum):
    CLEAN = "clean"
    UNKNOWN = "unknown"
    CONFLICT = "conflict"
    """Gitea also says this for a moment while it checks, so it counts only once it has lasted."""
    BEHIND = "behind"
    BLOCKED = "blocked"


class CheckState(StrEnum):
    PENDING = "pending"
    """Also any state that Optio does not know."""
    PASSED = "passed"
    FAILED = "failed"
    HALTED = "halted"
    """Cancelled, stale or awaiting approval: it needs a rerun or a person, not a change of code."""


class Verdict(StrEnum):
    APPROVED = "approved"
    CHANGES_REQUESTED = "changes_requested"
    COMMENTED = "commented"


class MergeMethod(StrEnum):
    SQUASH = "squash"
    MERGE = "merge"
    REBASE = "rebase"


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: PullState
    head_sha: str
    base_branch: str
    draft: bool = False
    author: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    state: CheckState
    url: str | None = None
    summary: str = ""
    run_id: int | None = None
    """Set if the host may know more, such as a log."""

    @property
    def key(self) -> str:
        return f"check {self.name}"


@dataclass(frozen=True)
class Failure:
    check: Check
    annotations: tuple[str, ...] = ()
    log: str = ""
    """Its last part."""


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    verdict: Verdict
    body: str
    trusted: bool
    """Whether the verdict counts. Anyone can review a public pull request."""
    steers: bool = False
    """Whether the author is known to have write access, or is a listed bot. Only they instruct an agent."""

    @property
    def key(self) -> str:
        return f"review {self.id}"


@dataclass(frozen=True)
class Remark:
    """A review's own text, or one of its inline comments."""

    review_id: int
    body: str
    place: str | None = None


@dataclass(frozen=True)
class Rules:
    """What a base branch asks of a merge, as far as the host lets Optio see."""

    methods: tuple[MergeMethod, ...]
    """Those that are allowed, the preferred one first."""
    approvals: int = 0
    checks: tuple[str, ...] = ()
    others: tuple[str, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    pull: Pull
    mergeability: Mergeability = Mergeability.UNKNOWN
    checks: tuple[Check, ...] = ()
    """Of `pull.head_sha`: check runs and statuses together, without those that a rerun replaced."""
    reviews: tuple[Review, ...] = ()
    """One per reviewer, oldest first: their standing verdict, or else their latest comment."""
    base_sha: str = ""
