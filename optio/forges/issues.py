"""A repo's issues, and its list of pull requests, which both hosts treat as a kind of issue."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import ClassVar
from urllib.parse import quote

from optio.domain.errors import Incurable
from optio.domain.issues import Issue, IssueComment, IssueFilter, ListedPull
from optio.domain.text import plain
from optio.forges.client import Client, Refusal
from optio.forges.replies import Json

BROWSED = 50
MAX_READ_TO_BROWSE = 500
"""GitHub lists pull requests among the issues, and they can fill page after page."""


class RestIssues(ABC):
    only_issues: ClassVar[Json]
    latest_first: ClassVar[Json]

    def __init__(self, client: Client, repo_path: str) -> None:
        self._client, self._repo = client, repo_path

    async def recent(self, state: IssueFilter) -> list[Issue]:
        found: list[Issue] = []
        read = 0
        async for page in self._client.pages(f"{self._repo}/issues", state=state, **self.only_issues):
            found, read = found + _issues(page), read + len(page)
            if len(found) >= BROWSED or read >= MAX_READ_TO_BROWSE:
                break
        return found[:BROWSED]

    async def open_pulls(self) -> list[ListedPull]:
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
        query = dict(self.only_issues, state="open")
        if label and "," not in label:  # the filter would read it as two
            query["labels"] = label
        if since:
            query["since"] = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        return _issues(await self._client.get_all(f"{self._repo}/issues", **query))

    async def get(self, number: int) -> Issue:
        if not (found := _issues([await self._client.get(f"{self._repo}/issues/{number}")])):
            raise Incurable(f"#{number} is a pull request, not an issue.")
        return replace(found[0], number=number)  # once transferred, it answers with another repo's number

    async def comments(self, number: int) -> list[IssueComment]:
        listed = await self._comments(f"{self._repo}/issues/{number}/comments")
        return [IssueComment(_login(each["user"]), each.get("body") or "") for each in listed]

    async def comment(self, number: int, text: str) -> None:
        await self._client.write("POST", f"{self._repo}/issues/{number}/comments", {"body": text})

    async def close(self, number: int) -> None:
        await self._client.write("PATCH", f"{self._repo}/issues/{number}", {"state": "closed"})

    async def add_label(self, number: int, label: str) -> None:
        names = (each["name"] for each in await self._client.get_all(f"{self._repo}/labels"))
        if not (known := next((name for name in names if name.casefold() == label.casefold()), None)):
            with suppress(Refusal):  # someone has just made it
                await self._client.write("POST", f"{self._repo}/labels", {"name": label, "color": "6d28d9"})
        await self._client.write("POST", f"{self._repo}/issues/{number}/labels", {"labels": [known or label]})

    async def can_write(self, login: str) -> bool | None:
        path = f"{self._repo}/collaborators/{quote(login, safe='')}/permission"
        access = await self._client.get_if_allowed(path)
        return access["permission"] in ("owner", "admin", "write") if access else None

    @abstractmethod
    async def labellers(self, number: int) -> dict[str, str | None]: ...

    @abstractmethod
    async def _comments(self, path: str) -> list[Json]: ...


class GitHubIssues(RestIssues):
    latest_first: ClassVar[Json] = {"sort": "updated", "direction": "desc"}
    only_issues = latest_first  # it has no such filter

    async def labellers(self, number: int) -> dict[str, str | None]:
        return {
            event["label"]["name"].casefold(): _login(event["actor"])
            for event in await self._client.get_all(f"{self._repo}/issues/{number}/events")
            if event["event"] == "labeled"
        }

    async def _comments(self, path: str) -> list[Json]:
        return await self._client.get_all(path)


class GiteaIssues(RestIssues):
    latest_first: ClassVar[Json] = {"sort": "recentupdate"}
    only_issues: ClassVar[Json] = {"type": "issues"}

    async def labellers(self, number: int) -> dict[str, str | None]:
        # Read whole, since Gitea drops hidden entries after paging, and a short page would seem the last.
        timeline = await self._client.get(f"{self._repo}/issues/{number}/timeline")
        return {
            event["label"]["name"].casefold(): _login(event["user"])
            for event in timeline or ()
            if event["type"] == "label" and event["body"] == "1" and event["label"]  # "" is a removal
        }

    async def _comments(self, path: str) -> list[Json]:
        comments: list[Json] = await self._client.get(path)  # this list has no pages
        return comments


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
        labels=tuple(plain(label["name"]) for label in answer["labels"] or ()),
        author=_login(answer["user"]),
        assignees=tuple(user["login"] for user in answer.get("assignees") or ()),
        created_at=datetime.fromisoformat(answer["created_at"]),
        updated_at=datetime.fromisoformat(answer["updated_at"]),
    )


def _login(user: Json | None) -> str | None:
    return user["login"] if user else None
