"""Reading app tasks as their apps see them."""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import bindparam, func, select

from optio.db.database import Queries, Transaction
from optio.db.tables import Comment, Event, Run, TaskLink
from optio.domain.apps.fields import as_uuid
from optio.domain.apps.status import MAX_RESULT, STARTED, Status, result_of, status_of
from optio.domain.errors import NotFound
from optio.domain.runs import State
from optio.domain.values import Instant, Record

MAX_LISTED = 50

_BY_RUN = select(TaskLink).where(TaskLink.run_id == bindparam("run_id"))
# Blocked and in review are one state, so a move from it to itself is a change of status too.
_IS_A_CHANGE = (Event.to_state != Event.from_state) | (Event.to_state == State.NEEDS_ATTENTION)
_IS_NEWS = Event.type.in_(["comment", "comment_deleted"]) | (
    (Event.trigger != STARTED) & _IS_A_CHANGE & (Event.to_state != State.PROVISIONING)
)
_LAST_NEWS = select(func.max(Event.created_at)).where(Event.run_id == Run.id, _IS_NEWS)
_LAST_ANSWER = (
    select(func.left(Comment.content, MAX_RESULT + 1))
    .where(Comment.run_id == Run.id, Comment.agent_id == TaskLink.agent_id)
    .order_by(Comment.created_at.desc())
    .limit(1)
)
_TASKS = (
    select(
        TaskLink,
        Run.state,
        Run.attention_reason,
        _LAST_NEWS.scalar_subquery().label("changed_at"),
        _LAST_ANSWER.scalar_subquery().label("answer"),
    )
    .join(Run)
    .where(TaskLink.app_id == bindparam("app"))
    .order_by(TaskLink.started_at.desc(), TaskLink.run_id.desc())
    .limit(MAX_LISTED)
)
_BY_IDS = _TASKS.where(TaskLink.run_id == func.any(bindparam("ids")))
_CHANGES = select(Run.id, _LAST_NEWS.scalar_subquery().label("at")).where(
    Run.id == func.any(bindparam("ids"))
)


class Starter(Record):
    user_id: UUID


class AppTask(Record):
    id: UUID
    template: str
    row_id: UUID | None
    status: Status
    waiting_reason: str | None
    started_by: Starter
    started_at: Instant
    updated_at: Instant
    result: str | None
    """The agent's newest comment. It is untrusted plain text."""
    url: str


def as_started(link: TaskLink) -> AppTask:
    return AppTask(
        id=link.run_id,
        template=link.template,
        row_id=link.row_id,
        status=Status.WAITING,
        waiting_reason=link.waiting_reason,
        started_by=Starter(user_id=link.started_by),
        started_at=link.started_at,
        updated_at=link.started_at,
        result=None,
        url=f"/tasks/{link.run_id}",
    )


def unknown() -> NotFound:
    return NotFound("no task from this app has that id")


def task_id(text: str) -> UUID:
    if not (found := as_uuid(text)):
        raise unknown()
    return found


async def find(db: Queries, run_id: UUID) -> TaskLink | None:
    return await db.first(_BY_RUN, run_id=run_id)


async def of_run(tx: Transaction, run: Run) -> TaskLink:
    return await tx.one(_BY_RUN, run_id=run.id)


async def get(db: Queries, app_id: UUID, run_id: UUID) -> AppTask:
    if not (found := await some(db, app_id, [run_id])):
        raise unknown()
    return found[0]


async def some(db: Queries, app_id: UUID, ids: Collection[UUID]) -> list[AppTask]:
    return [_seen(row) for row in await db.execute(_BY_IDS, {"app": app_id, "ids": list(ids)})]


async def last_changes(db: Queries, ids: Collection[UUID]) -> dict[UUID, datetime]:
    return {row.id: row.at for row in await db.execute(_CHANGES, {"ids": list(ids)}) if row.at}


async def listing(db: Queries, app_id: UUID, template: str | None, row: str | None) -> list[AppTask]:
    if row and not as_uuid(row):
        return []
    narrowed = [TaskLink.template == template] if template else []
    narrowed += [TaskLink.row_id == UUID(row)] if row else []
    return [_seen(found) for found in await db.execute(_TASKS.where(*narrowed), {"app": app_id})]


def _seen(row: Any) -> AppTask:
    task = as_started(row)
    task.status = status_of(row.state, row.attention_reason)
    task.updated_at, task.result = row.changed_at or task.started_at, result_of(task.status, row.answer)
    task.waiting_reason = task.waiting_reason if task.status is Status.WAITING else None
    return task
