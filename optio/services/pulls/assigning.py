"""Making a repo task of an issue."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import UUID

from pydantic import Field

from optio.db import tickets
from optio.db.database import Transaction
from optio.db.tables import Repo, Run
from optio.domain import issues
from optio.domain.access import Caller
from optio.domain.agents import AgentChoice, AgentName
from optio.domain.errors import Conflict, Curable, Incurable
from optio.domain.issues import Issue
from optio.domain.pull_standing import is_trusted_bot
from optio.domain.runs import ENDED, Move, State
from optio.domain.values import Name, Record
from optio.forges.issues import Issues
from optio.services.core import Core
from optio.services.pulls import repos
from optio.services.runs import tasks


class IssueAssignment(Record):
    repo_id: UUID
    issue_number: int = Field(ge=1, lt=1 << 31)
    title: Name | None = None
    """By default, the issue's."""
    body: str | None = None
    """By default, the issue's."""
    agent_type: AgentChoice | None = None


@dataclass(frozen=True)
class Draft:
    repo: Repo
    issue: Issue
    prompt: str
    agent_type: AgentName | None = None


async def prepare(core: Core, caller: Caller, wish: IssueAssignment) -> Draft:
    """The part that asks the host, and so stays out of a transaction."""
    repo = await repos.get(core.db, caller, wish.repo_id)
    try:
        host = (await core.hosts.of_repo(repo, caller.user_id)).forge.issues
    except Incurable as error:
        raise Curable(str(error)) from None  # clients know a missing token as a 503
    issue = await host.get(wish.issue_number)
    issue.title, issue.body = wish.title or issue.title, wish.body or issue.body
    return replace(await draft_of(repo, host, issue), agent_type=wish.agent_type)


async def hand_over(tx: Transaction, caller: Caller, draft: Draft) -> Run:
    """A person may assign an issue again, once its task has ended."""
    taker = await tickets.lock(tx, repos.tracker_of(draft.repo), draft.issue.number)
    if taker and taker.state and taker.state not in ENDED:
        raise Conflict(f"The issue already has the task {taker.task_id}, which is {taker.state}.")
    label = draft.repo.settings.ticket_label or issues.DEFAULT_LABEL
    return await submit(
        tx, draft, "issue_assigned", caller.user_id, None if draft.issue.has(label) else label
    )


async def draft_of(repo: Repo, host: Issues, issue: Issue) -> Draft:
    """Of the comments, it holds those of the issue's author and of people who may steer an agent."""
    comments = [each for each in await host.comments(issue.number) if issues.MARK not in each.body]
    comments = comments[-issues.MAX_COMMENTS :]
    others = list({each.author for each in comments if each.author and each.author != issue.author})
    answers = await asyncio.gather(*(may_steer(host, login, repo.settings.trusted_bots) for login in others))
    heard = {issue.author, *(login for login, may in zip(others, answers, strict=True) if may)} - {None}
    return Draft(repo, issue, issues.task_prompt(issue, [each for each in comments if each.author in heard]))


async def may_steer(host: Issues, login: str, trusted_bots: Collection[str]) -> bool | None:
    """None if the host does not say."""
    if is_trusted_bot(login, trusted_bots):
        return True
    return False if login.endswith("[bot]") else await host.can_write(login)


async def submit(
    tx: Transaction, draft: Draft, trigger: str, user_id: UUID | None = None, label: str | None = None
) -> Run:
    """The transaction holds the issue's lock."""
    repo, issue = draft.repo, draft.issue
    new = tasks.NewRepoTask(
        repo_url=repo.repo_url,
        title=issues.task_title(issue),
        prompt=draft.prompt,
        agent_type=draft.agent_type,
        ticket_source=repo.git_platform,
        ticket_external_id=str(issue.number),
        metadata={"issueUrl": issue.url, "ticketUrl": issue.url},
    )
    run = await tasks.submit(tx, repo.workspace_id, user_id, new, Move(State.QUEUED, trigger))
    await tickets.add(tx, repos.tracker_of(repo), issue.number, run.id, label)
    return run
