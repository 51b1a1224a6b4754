"""What an app task's agent and the company's people say on it, and the statuses that they set."""

from typing import Annotated
from uuid import UUID

from pydantic import Field

from optio.db import feed, runs, turns
from optio.db.database import Queries, Transaction
from optio.db.tables import Comment, Run, TaskLink
from optio.domain.apps.status import MOVE_OF, Mark, Status, require_open, status_of
from optio.domain.encoding import Json
from optio.domain.errors import Conflict, Forbidden, NotFound
from optio.domain.prompts import CARRY_ON
from optio.domain.rights import Rights
from optio.domain.runs import State
from optio.domain.turns import STOPPED
from optio.domain.values import Prompt, Record, instant
from optio.services.accounts import agents, members
from optio.services.apps import guards, links
from optio.services.runs import comments, tasks

Body = Annotated[Prompt, Field(max_length=100_000)]


class NewComment(Record):
    body: Body


class StatusChange(Record):
    status: Mark
    comment: Body | None = None
    """Added first, so that it is there when the status is seen."""


async def reach(db: Queries, rights: Rights, run_id: UUID, *, to_change: bool) -> tuple[Run, TaskLink]:
    """Any active member may read it. An agent reaches only the tasks that are assigned to it."""
    caller = rights.caller
    if not caller.is_agent:
        caller.require_person()
    run, link = await runs.find(db, run_id, lock=to_change), await links.find(db, run_id)
    is_someone_elses = link and caller.is_agent and link.agent_id != caller.user_id
    if not run or not link or run.workspace_id != caller.workspace_id or is_someone_elses:
        raise NotFound("there is no app task with that id")
    if to_change and not caller.is_agent:
        rights.require_running_apps()
    return run, link


async def read(db: Queries, rights: Rights, run_id: UUID) -> Json:
    run, link = await reach(db, rights, run_id, to_change=False)
    app, agent = await guards.app_of(db, link), await agents.find(db, link.agent_id)
    said = await comments.listing(db, run)
    people = await members.users(db, {run.created_by, *(comment.user_id for comment in said)})
    names = {user_id: user.display_name for user_id, user in people.items()}
    names[link.agent_id] = agent.name if agent else "A deleted agent"
    return (await links.get(db, link.app_id, run.id)).model_dump(mode="json") | {
        "title": run.title,
        "description": run.prompt,
        "reason": run.error_message,
        "app": {"slug": app.slug, "name": app.name, "version": link.version},
        "agent": {"id": link.agent_id, "name": names[link.agent_id]},
        "startedByName": names.get(run.created_by),
        "table": link.table_name,
        "writes": link.writes,
        "comments": [shown(each) | {"authorName": names.get(each.agent_id or each.user_id)} for each in said],
    }


def shown(comment: Comment) -> Json:
    return {
        "id": comment.id,
        "authorKind": "agent" if comment.agent_id else "user",
        "authorId": comment.agent_id or comment.user_id,
        "body": comment.content,
        "createdAt": instant(comment.created_at),
    }


async def comment(tx: Transaction, rights: Rights, run_id: UUID, body: str) -> Json:
    run, _ = await reach(tx, rights, run_id, to_change=True)
    return shown(await comments.add(tx, rights.caller, run, body))


async def set_status(tx: Transaction, rights: Rights, run_id: UUID, change: StatusChange) -> links.AppTask:
    run, link = await reach(tx, rights, run_id, to_change=True)
    caller, mark, status = rights.caller, change.status, status_of(run.state, run.attention_reason)
    require_open(run.state)
    if caller.is_agent:
        _require_agents_move(run, mark, is_in_turn=caller.run_id is not None)
    else:
        _require_persons_move(status, mark)
    if change.comment:
        await comments.add(tx, caller, run, change.comment)
    if mark is Mark.TODO:
        await tasks.continue_with(tx, run, caller.user_id, "user_reply", CARRY_ON)
    else:
        await runs.transition(tx, run, MOVE_OF[mark], user_id=None if caller.is_agent else caller.user_id)
        if not caller.run_id and (turn := await turns.live_of(tx, run.id)):
            await turns.stop(tx, turn.id, STOPPED)
        elif mark is Mark.DONE:
            tx.hint(feed.STOPS)  # starts the clock for its last words
    return await links.get(tx, link.app_id, run.id)


def _require_agents_move(run: Run, mark: Mark, *, is_in_turn: bool) -> None:
    if mark is Mark.TODO:
        raise Forbidden("an agent can set its task in_review, blocked or done")
    if is_in_turn and run.state is State.QUEUED:
        raise Conflict("a person has answered already; end this turn, and the next one brings you the answer")


def _require_persons_move(status: Status, mark: Mark) -> None:
    allowed_from = {Mark.DONE: [Status.NEEDS_REVIEW], Mark.TODO: [Status.NEEDS_REVIEW, Status.BLOCKED]}
    if mark not in allowed_from:
        raise Forbidden("a person can mark a task done, or return it to todo")
    if status not in allowed_from[mark]:
        raise Conflict(f"a task that is {status} cannot be set to {mark}")
