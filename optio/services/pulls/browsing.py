"""Issues and pull requests, read live from their hosts."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar
from uuid import UUID

from pydantic import Field

from optio.db import tickets
from optio.db.tables import Repo
from optio.domain.access import Caller
from optio.domain.addresses import GitPlatform
from optio.domain.errors import Curable, Incurable
from optio.domain.issues import DEFAULT_LABEL, Issue, IssueFilter, ListedPull
from optio.domain.runs import State
from optio.domain.values import Record
from optio.forges.issues import Issues
from optio.services.core import Core
from optio.services.pulls import repos

PATIENCE_S = 10
REPOS_AT_ONCE = 8

ItemT = TypeVar("ItemT")


class RepoName(Record):
    id: UUID
    full_name: str
    repo_url: str


class Unread(Record):
    repo: RepoName
    error: str


class IssueTask(Record):
    task_id: UUID
    state: State


class IssueView(Issue):
    repo: RepoName
    external_id: str
    source: GitPlatform
    has_optio_label: bool
    assignee: str | None
    assignees: list[str] = Field(exclude=True)
    optio_task: IssueTask | None
    refusal: str | None
    """Why its label started no task."""


class PullView(ListedPull):
    repo: RepoName
    review: None = None


class IssueList(Record):
    issues: list[IssueView]
    errors: list[Unread]
    """The repos that could not be read."""


class PullList(Record):
    pull_requests: list[PullView]
    errors: list[Unread]
    """The repos that could not be read."""


async def issues(
    core: Core, caller: Caller, repo_id: UUID | None = None, state: IssueFilter = "open"
) -> IssueList:
    """Those without a task first, then the latest updated."""

    async def read(repo: Repo, host: Issues) -> list[IssueView]:
        found, tracker = await host.recent(state), repos.tracker_of(repo)
        takers = await tickets.takers(core.db, tracker, [issue.number for issue in found])
        refusals = await tickets.refusals(core.db, tracker)
        return [_view(repo, each, takers.get(each.number), refusals.get(str(each.number))) for each in found]

    found, errors = await _from_each(core, caller, repo_id, read)
    found.sort(key=lambda issue: (issue.optio_task is None, issue.updated_at, issue.number), reverse=True)
    return IssueList(issues=found, errors=errors)


async def pulls(core: Core, caller: Caller, repo_id: UUID | None = None) -> PullList:
    """The open ones, latest updated first."""

    async def read(repo: Repo, host: Issues) -> list[PullView]:
        return [
            PullView(**vars(pull) | {"id": pull.number}, repo=RepoName.model_validate(repo))
            for pull in await host.open_pulls()
        ]

    found, errors = await _from_each(core, caller, repo_id, read)
    found.sort(key=lambda pull: (pull.updated_at, pull.number), reverse=True)
    return PullList(pull_requests=found, errors=errors)


async def _from_each(
    core: Core, caller: Caller, repo_id: UUID | None, read: Callable[[Repo, Issues], Awaitable[list[ItemT]]]
) -> tuple[list[ItemT], list[Unread]]:
    chosen = [await repos.get(core.db, caller, repo_id)] if repo_id else await repos.listing(core.db, caller)
    found: list[ItemT] = []
    errors: list[Unread] = []
    turns = {repo.host_url: asyncio.Semaphore(REPOS_AT_ONCE) for repo in chosen}

    async def one(repo: Repo) -> None:
        try:
            async with asyncio.timeout(PATIENCE_S), turns[repo.host_url]:
                found.extend(await read(repo, (await core.hosts.of_repo(repo, caller.user_id)).forge.issues))
        except (Curable, Incurable, TimeoutError) as error:
            reason = str(error) or f"{repo.host_url} did not answer within {PATIENCE_S} s."
            errors.append(Unread(repo=RepoName.model_validate(repo), error=reason))

    await asyncio.gather(*map(one, chosen))
    return found, sorted(errors, key=lambda unread: unread.repo.repo_url)


def _view(repo: Repo, issue: Issue, taker: tickets.Taker | None, refusal: str | None) -> IssueView:
    return IssueView(
        **vars(issue),
        repo=RepoName.model_validate(repo),
        external_id=str(issue.number),
        source=repo.git_platform,
        has_optio_label=issue.has(repo.settings.ticket_label or DEFAULT_LABEL),
        assignee=next(iter(issue.assignees), None),
        optio_task=IssueTask.model_validate(taker) if taker and taker.task_id else None,
        refusal=None if taker else refusal,
    )
