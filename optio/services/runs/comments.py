"""People's notes on a run, and what an app task's agent replies."""

from uuid import UUID

from sqlalchemy import delete, insert, select, update

from optio.db import events
from optio.db.database import Queries, Transaction
from optio.db.tables import Comment, Run
from optio.domain.access import Caller
from optio.domain.errors import Forbidden, NotFound


async def listing(db: Queries, run: Run) -> list[Comment]:
    return await db.all(select(Comment).where(Comment.run_id == run.id).order_by(Comment.created_at))


async def add(tx: Transaction, caller: Caller, run: Run, content: str) -> Comment:
    return await add_as(tx, run, content, **{"agent_id" if caller.is_agent else "user_id": caller.user_id})


async def add_as(tx: Transaction, run: Run, content: str, **author: UUID) -> Comment:
    comment = await tx.one(insert(Comment).returning(Comment), run_id=run.id, content=content, **author)
    await events.add(tx, run, "comment", commentId=str(comment.id))
    return comment


async def edit(tx: Transaction, caller: Caller, run: Run, comment_id: UUID, content: str) -> Comment:
    await _require_own(tx, caller, run, comment_id)
    return await tx.one(
        update(Comment).where(Comment.id == comment_id).values(content=content).returning(Comment)
    )


async def remove(tx: Transaction, caller: Caller, run: Run, comment_id: UUID) -> None:
    await _require_own(tx, caller, run, comment_id)
    await tx.execute(delete(Comment).where(Comment.id == comment_id))
    await events.add(tx, run, "comment_deleted", commentId=str(comment_id))


async def _require_own(tx: Transaction, caller: Caller, run: Run, comment_id: UUID) -> None:
    comment = await tx.first(select(Comment).where(Comment.id == comment_id, Comment.run_id == run.id))
    if not comment:
        raise NotFound("The task has no comment with that id.")
    if (comment.agent_id or comment.user_id) != caller.user_id:
        raise Forbidden("Only its author may change a comment.")
