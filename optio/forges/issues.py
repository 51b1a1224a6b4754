"""A repo's issues, and its list of pull requests, which both hosts treat as a kind of issue."""

from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from typing import ClassVar
from urllib.parse import quote

from optio.domain.encoding import Json
from optio.domain.errors import Incurable
from optio.domain.issues import Issue, IssueComment, IssueFilter, ListedPull
from optio.domain.text import plain
from optio.forges.client import Client, Refusal
from optio.forges.replies import login_of

BROWSED = 50
MAX_READ_TO_BROWSE = 500
"""GitHub lists pull requests among the issues, and they can fill page after page."""


class Issues(ABC):
    only_issues: ClassVar[Json]
    latest_first: ClassVar[Json]

    def __init__(self, client: Client, repo_path: str) -> None:
        self._client, self._repo = client, repo_path

    async def recent(self, state: IssueFilter) -> list[Issue]:
        """The first fifty."""
        found: list[Issue] = []
        read = 0
        async for page in self._client.pages(f"{self._repo}/issues", state=state, **self.only_issues):
            found, read = found + _issues(page), read + len(page)
            if len(found) >= BROWSED or read >= MAX_READ_TO_BROWSE:
                break
        return found[:BROWSED]

    async def open_pulls(self) -> list[ListedPull]:
        """The first fifty."""
        query: Json = {"state": "open", self._client.service.page_size_parameter: BROWSED}
        return [
            ListedPull(
                **vars(_issue(pull)),
                draft=pull.get("draft", False),
                head_sha=pull["head"]["sha"],
                base_branch=pull["base"]["ref"],
            )
            for pull in await self._client.get(f"{self._repo}/pulls", **query, **self.latest_first)
        ]

    async def changed(self, label: str | None, since: datetime | None) -> list[Issue]:
        """The open issues with this label, and perhaps others, that were updated at or after that time."""
        query = dict(self.only_issues, state="open")
        if label and "," not in label:  # the filter would read it as two
            query["labels"] = label
        if since:
            query["since"] = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        return _issues(await self._client.get_all(f"{self._repo}/issues", **query))

    async def get(self, number: int) -> Issue:
        if not (found := _issues([await self._client.get(f"{self._repo}/issues/{number}")])):
            raise Incurable(f"#{number} is a pull request, not an issue.")
        found[0].number = number  # once transferred, it answers with another repo's number
        return found[0]

    async def comments(self, number: int) -> list[IssueComment]:
        listed = await self._comments(f"{self._repo}/issues/{number}/comments")
        return [IssueComment(login_of(each["user"]), each.get("body") or "") for each in listed]

    async def comment(self, number: int, text: str) -> None:
        await self._client.write("POST", f"{self._repo}/issues/{number}/comments", {"body": text})

    async def close(self, number: int) -> None:
        await self._client.write("PATCH", f"{self._repo}/issues/{number}", {"state": "closed"})

    async def add_label(self, number: int, label: str) -> None:
        """The label is made if the repo lacks it."""
        names = (each["name"] for each in await self._client.get_all(f"{self._repo}/labels"))
        if not (known := next((name for name in names if name.casefold() == label.casefold()), None)):
            with suppress(Refusal):  # someone has just made it
                await self._client.write("POST", f"{self._repo}/labels", {"name": label, "color": "6d28d9"})
        await self._client.write("POST", f"{self._repo}/issues/{number}/labels", {"labels": [known or label]})

    async def can_write(self, login: str) -> bool | None:
        """None if the host does not say."""
        path = f"{self._repo}/collaborators/{quote(login, safe='')}/permission"
        access = await self._client.get_if_allowed(path)
        return access["permission"] in ("owner", "admin", "write") if access else None

    @abstractmethod
    async def labellers(self, number: int) -> dict[str, str | None]:
        """Who last added each label, by its case-folded name."""

    async def _comments(self, path: str) -> list[Json]:
        return await self._client.get_all(path)


def _issues(answers: list[Json]) -> list[Issue]:
    return [_issue(answer) for answer in answers if not answer.get("pull_request")]


def _issue(answer: Json) -> Issue:
    return Issue(
        id=answer["id"],
        number=answer["number"],
        title=plain(answer["title"]),
        body=plain(answer.get("body") or ""),
        state=answer["state"],
        url=answer["html_url"],
        labels=[plain(label["name"]) for label in answer["labels"] or ()],
        author=login_of(answer["user"]),
        assignees=[user["login"] for user in answer.get("assignees") or ()],
        created_at=answer["created_at"],
        updated_at=answer["updated_at"],
    )
