"""What Optio needs of a git host.

Every call raises `Incurable` when a person must act (a revoked token, a missing permission, no such repo) and
`Curable` when the host is unwell or rate-limited. A failed read is never returned as an empty answer.
"""

from dataclasses import dataclass
from typing import Protocol

from optio.domain.errors import OptioError
from optio.domain.pulls import MergeMethod, Pull, Snapshot


class MergeRefused(OptioError):
    """The host declined to merge, for now or for good. The message holds its reason."""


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


class Forge(Protocol):
    """One repo on its host, reached with one credential."""

    async def git_token(self) -> str:
        """The password for git over HTTP, with the user name `x-access-token`."""

    async def describe(self) -> RepoFacts: ...

    async def find_pull(self, branch: str, base_branch: str) -> Pull | None:
        """The open pull request from this repo's own `branch`, or else the newest one that has ended."""

    async def open_pull(self, new: NewPull) -> Pull:
        """Safe to repeat: if the branch has an open pull request, that one is returned."""

    async def snapshot(self, number: int) -> Snapshot: ...

    async def merge(self, number: int, head_sha: str, method: MergeMethod) -> None:
        """Merge exactly that commit, or raise `MergeRefused`. After any error it may still have merged."""
