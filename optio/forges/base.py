"""What Optio needs of a git host.

Every call raises `Incurable` when a person must act (a revoked token, a missing permission, no such repo) and
`Curable` when the host is unwell or rate-limited. A failed read is never returned as an empty answer.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from optio.domain.errors import OptioError
from optio.domain.issues import Issue, IssueComment, IssueFilter, ListedPull
from optio.domain.pulls import Check, Failure, MergeMethod, Pull, Remark, Rules, Snapshot
from optio.domain.reviews import Opinion


class MergeRefused(OptioError):
    """The host declined to merge, for now or for good. The message holds its reason."""


class NotYet(MergeRefused):
    """The host is still working something out, or a branch has just moved."""


class Behind(MergeRefused):
    """The branch must first be brought up to date with its base."""


@dataclass(frozen=True)
class RepoFacts:
    default_branch: str
    is_private: bool


@dataclass(frozen=True)
class NewPull:
    branch: str
    base_branch: str
    title: str
    body: str
    draft: bool = False


class Issues(Protocol):
    async def recent(self, state: IssueFilter) -> list[Issue]:
        """The first fifty."""

    async def open_pulls(self) -> list[ListedPull]:
        """The first fifty."""

    async def changed(self, label: str | None, since: datetime | None) -> list[Issue]:
        """The open issues with this label, and perhaps others, that were updated at or after that time."""

    async def get(self, number: int) -> Issue: ...

    async def labellers(self, number: int) -> dict[str, str | None]:
        """Who last added each label, by its case-folded name."""

    async def can_write(self, login: str) -> bool | None:
        """None if the host does not say."""

    async def comments(self, number: int) -> list[IssueComment]: ...

    async def comment(self, number: int, text: str) -> None: ...

    async def add_label(self, number: int, label: str) -> None:
        """The label is made if the repo lacks it."""

    async def close(self, number: int) -> None: ...


class Forge(Protocol):
    """One repo on its host, reached with one credential."""

    @property
    def issues(self) -> Issues: ...

    async def git_token(self) -> str:
        """The password for git over HTTP, with the user name `x-access-token`."""

    async def describe(self) -> RepoFacts: ...

    async def find_pull(self, branch: str, base_branch: str) -> Pull | None:
        """The open pull request from this repo's own `branch`, or else the newest one that has ended."""

    async def open_pull(self, new: NewPull) -> Pull:
        """Safe to repeat: if the branch has an open pull request, that one is returned."""

    async def snapshot(self, number: int) -> Snapshot: ...

    async def explain(self, check: Check) -> Failure:
        """Whatever more the host has on a failed check. An expired or hidden log is left out."""

    async def remarks(self, number: int, author: str, after: int) -> list[Remark]:
        """What a reviewer wrote in reviews with an id above `after`, and has not withdrawn or resolved."""

    async def post_review(self, number: int, head_sha: str, opinion: Opinion, key: str) -> None:
        """As a comment, since nobody may judge their own pull request. Safe to repeat with its key."""

    async def rules(self, base_branch: str) -> Rules: ...

    async def update_branch(self, number: int, head_sha: str) -> None:
        """Have the host merge the base into the branch, or raise `MergeRefused`."""

    async def register_webhook(self, url: str, secret: str) -> None:
        """In place of any that has this URL."""

    async def merge(self, number: int, head_sha: str, method: MergeMethod) -> None:
        """Merge exactly that commit, or raise `MergeRefused`. After any error it may still have merged."""
