"""What Optio needs of a git host, and as much of it as is the same on GitHub and Gitea.

Every call raises `Incurable` when a person must act (a revoked token, a missing permission, no such repo) and
`Curable` when the host is unwell or rate-limited. A failed read is never returned as an empty answer.
"""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

from optio.domain.addresses import RepoAddress
from optio.domain.encoding import Json
from optio.domain.errors import Curable, Incurable, OptioError
from optio.domain.pulls import (
    Check,
    Failure,
    Mergeability,
    MergeMethod,
    Pull,
    PullState,
    Remark,
    Review,
    Rules,
    Snapshot,
    Verdict,
)
from optio.domain.reviews import InlineComment, Opinion
from optio.domain.text import cut
from optio.forges import reviews
from optio.forges.client import Client, Refusal
from optio.forges.issues import Issues
from optio.forges.replies import login_of

MAX_TITLE_CHARS = 255  # Gitea's limit; GitHub's is 256
MAX_BODY_CHARS = 65_536  # GitHub's limit

_PASSING = re.compile(
    "try again later|branch was modified|head out of date|expected head sha"
    "|already in progress|no new commits",
    re.IGNORECASE,
)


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


class Forge(ABC):
    """One repo on its host, reached with one credential."""

    verdicts: ClassVar[Mapping[str, Verdict]]
    """By the host's word for a submitted review."""
    draft_prefix: ClassVar[str] = ""
    line_field: ClassVar[str] = "line"
    """Of an inline comment on the new side of a diff."""
    webhook: ClassVar[Json]
    """A new webhook's kind and events."""
    issues_kind: ClassVar[type[Issues]]

    def __init__(self, client: Client, address: RepoAddress) -> None:
        self._client = client
        self._address = address
        self._repo = f"/repos/{address.full_name}"
        self.issues = self.issues_kind(client, self._repo)

    @property
    def git_token(self) -> str:
        """The password for git over HTTP, with the user name `x-access-token`."""
        return self._client.credential.token

    async def describe(self) -> RepoFacts:
        repo = await self._client.get(self._repo)
        return RepoFacts(repo["default_branch"], repo["private"])

    async def find_pull(self, branch: str, base_branch: str) -> Pull | None:
        """The open pull request from this repo's own `branch`, or else the newest one that has ended."""
        return _best(await self._pulls_from(branch, base_branch), base_branch)

    async def open_pull(self, new: NewPull) -> Pull:
        """Safe to repeat: if the branch has an open pull request, that one is returned."""
        # A host stops a duplicate only if the base is the same, and a person may have changed the base.
        if existing := _best(await self._open_pulls_from(new.branch), new.base_branch):
            return existing
        title = (self.draft_prefix if new.draft else "") + (" ".join(new.title.split()) or new.branch)
        fitted = replace(new, title=cut(title, MAX_TITLE_CHARS), body=cut(new.body, MAX_BODY_CHARS))
        try:
            return _pull(await self._create(fitted))
        except Refusal as refusal:
            if "already exists" in refusal.reason and (
                raced := _best(await self._open_pulls_from(new.branch), new.base_branch)
            ):
                return raced
            raise

    async def snapshot(self, number: int) -> Snapshot:
        answer = await self._client.get(f"{self._repo}/pulls/{number}")
        pull = _pull(answer)
        try:
            checks, standing = await asyncio.gather(self._checks(pull.head_sha), self._reviews(number))
        except Incurable:
            if pull.state is PullState.OPEN:
                raise
            return Snapshot(pull)  # unreadable checks must not hide that a person has merged or closed it
        return Snapshot(
            pull, self._mergeability(answer), tuple(checks), tuple(standing), answer["base"]["sha"]
        )

    async def merge(self, number: int, head_sha: str, method: MergeMethod) -> None:
        """Merge exactly that commit, or raise `MergeRefused`. After any error it may still have merged."""
        if not head_sha:  # a host takes an empty one to mean any commit
            raise MergeRefused("Optio merges only a commit that it can name.")
        with self._declining("the merge"):
            await self._merge(f"{self._repo}/pulls/{number}/merge", head_sha, method)

    async def update_branch(self, number: int, head_sha: str) -> None:
        """Have the host merge the base into the branch, or raise `MergeRefused`."""
        with self._declining("to bring the branch up to date"):
            await self._update(f"{self._repo}/pulls/{number}", head_sha)

    @contextmanager
    def _declining(self, what: str) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.status not in (405, 409, 422):
                raise
            message = f"{self._client.service.name} declined {what}: {refusal.reason}."
            if "behind the base" in refusal.reason:
                raise Behind(message) from refusal
            raise (NotYet if _PASSING.search(refusal.reason) else MergeRefused)(message) from refusal

    async def remarks(self, number: int, author: str, after: int) -> list[Remark]:
        """What a reviewer wrote in reviews with an id above `after`, and has not withdrawn or resolved."""
        path = f"{self._repo}/pulls/{number}"
        written = reviews.unwithdrawn(await self._client.get_all(f"{path}/reviews"), self.verdicts, author)
        bodies = {review["id"]: review["body"] for review in written if review["id"] > after}
        found = [Remark(review_id, body) for review_id, body in bodies.items() if body]
        found += await self._inline_remarks(path, list(bodies))
        return sorted(found, key=lambda remark: remark.review_id)

    async def post_review(self, number: int, head_sha: str, opinion: Opinion, key: str) -> None:
        """As a comment, since nobody may judge their own pull request. Safe to repeat with its key."""
        path, marker = f"{self._repo}/pulls/{number}/reviews", f"<!-- optio-review {key} -->"

        async def post(inline: list[InlineComment]) -> None:
            if any(marker in (review["body"] or "") for review in await self._client.get_all(path)):
                return
            others = (f"`{each.place}`: {each.body}" for each in opinion.comments if each not in inline)
            body = cut("\n\n".join([marker, opinion.text, *others]), MAX_BODY_CHARS)
            comments = [{"path": each.path, self.line_field: each.line, "body": each.body} for each in inline]
            review = {"commit_id": head_sha, "event": "COMMENT", "body": body, "comments": comments}
            await self._client.write("POST", path, review)

        try:
            await post([each for each in opinion.comments if each.line])
        except (Refusal, Curable):  # one comment outside the diff fails them all
            await post([])

    async def register_webhook(self, url: str, secret: str) -> None:
        """In place of any that has this URL."""
        path, config = f"{self._repo}/hooks", {"url": url, "content_type": "json", "secret": secret}
        for hook in await self._client.get_all(path):
            if hook["config"].get("url") == url:  # an edit would not change its secret on Gitea
                await self._client.write("DELETE", f"{path}/{hook['id']}")
        await self._client.write("POST", path, self.webhook | {"active": True, "config": config})

    async def explain(self, check: Check) -> Failure:
        """Whatever more the host has on a failed check. An expired or hidden log is left out."""
        return Failure(check)

    @abstractmethod
    async def rules(self, base_branch: str) -> Rules: ...

    async def _reviews(self, number: int) -> list[Review]:
        history = await self._client.get_all(f"{self._repo}/pulls/{number}/reviews")
        return await asyncio.gather(*map(self._review, reviews.standing(history, self.verdicts)))

    async def _review(self, review: Json) -> Review:
        author, verdict = login_of(review["user"]), self.verdicts[review["state"]]
        can_write = None
        # A comment decides nothing, and an App is no collaborator: asking would spend quota at every look.
        if author and verdict is not Verdict.COMMENTED and not author.endswith("[bot]"):
            can_write = await self.issues.can_write(author)
        if can_write is not None:
            trusted = steers = can_write
        else:  # unless Gitea vouches for its author, a change request can only hold the merge
            steers = review.get("official", False)
            trusted = steers or verdict is Verdict.CHANGES_REQUESTED
        return Review(review["id"], author or "ghost", verdict, review["body"] or "", trusted, steers)

    def _nothing_to_merge(self, new: NewPull) -> Incurable:
        return Incurable(
            f"{new.branch} has no commits that {new.base_branch} lacks, so there is nothing to merge."
        )

    def _no_branch(self, branch: str) -> Incurable:
        return Incurable(f"{self._address.full_name} has no branch {branch}. Push it, or name another.")

    @abstractmethod
    async def _open_pulls_from(self, branch: str) -> list[Json]: ...

    @abstractmethod
    async def _pulls_from(self, branch: str, base_branch: str) -> list[Json]: ...

    @abstractmethod
    async def _create(self, new: NewPull) -> Json: ...

    @abstractmethod
    async def _checks(self, sha: str) -> list[Check]: ...

    @abstractmethod
    def _mergeability(self, pull: Json) -> Mergeability: ...

    @abstractmethod
    async def _merge(self, path: str, head_sha: str, method: MergeMethod) -> None: ...

    @abstractmethod
    async def _update(self, pull_path: str, head_sha: str) -> None: ...

    @abstractmethod
    async def _inline_remarks(self, pull_path: str, review_ids: list[int]) -> list[Remark]: ...


def _best(candidates: Iterable[Json], base_branch: str) -> Pull | None:
    def rank(pull: Pull) -> tuple[bool, bool, int]:
        is_open = pull.state is PullState.OPEN
        return is_open, is_open and pull.base_branch == base_branch, pull.number

    return max(map(_pull, filter(_is_own, candidates)), key=rank, default=None)


def _is_own(pull: Json) -> bool:
    """Anyone can give a fork's branch the same name. A deleted fork is null."""
    source = pull["head"]["repo"]
    return source is not None and source["id"] == pull["base"]["repo"]["id"]


def _pull(answer: Json) -> Pull:
    ended = PullState.MERGED if answer["merged_at"] else PullState.CLOSED  # GitHub's lists lack `merged`
    return Pull(
        number=answer["number"],
        url=answer["html_url"],
        state=PullState.OPEN if answer["state"] == "open" else ended,
        head_sha=answer["head"]["sha"],
        base_branch=answer["base"]["ref"],
        draft=answer.get("draft", False),
        author=login_of(answer["user"]) or "",
    )
