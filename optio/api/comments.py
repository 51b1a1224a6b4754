"""Comments on a run."""

from typing import Annotated
from uuid import UUID

from pydantic import Field

from optio.api.requests import Member, Services, Viewer, router
from optio.api.views import Authored, with_authors
from optio.db import runs
from optio.domain.values import Instant, Prompt, Record
from optio.services.runs import comments

routes = router("/api/tasks/{task_id}/comments", "Tasks")


class Text(Record):
    content: Annotated[Prompt, Field(max_length=10_000)]


class Comment(Authored):
    content: str
    agent_id: UUID | None
    """Set in place of `userId` when an app task's agent wrote it."""
    updated_at: Instant


class OneComment(Record):
    comment: Comment


class Comments(Record):
    comments: list[Comment]


@routes.get("")
async def listing(core: Services, caller: Viewer, task_id: UUID) -> Comments:
    rows = await comments.listing(core.db, await runs.get(core.db, task_id, caller.workspace_id))
    return Comments(comments=await with_authors(core.db, Comment, rows))


@routes.post("", status_code=201)
async def add(core: Services, caller: Member, task_id: UUID, text: Text) -> OneComment:
    async with core.db.transaction() as tx:
        run = await runs.get(tx, task_id, caller.workspace_id, lock=True)
        [comment] = await with_authors(tx, Comment, [await comments.add(tx, caller, run, text.content)])
    return OneComment(comment=comment)


@routes.patch("/{comment_id}")
async def edit(core: Services, caller: Member, task_id: UUID, comment_id: UUID, text: Text) -> OneComment:
    async with core.db.transaction() as tx:
        run = await runs.get(tx, task_id, caller.workspace_id, lock=True)
        [comment] = await with_authors(
            tx, Comment, [await comments.edit(tx, caller, run, comment_id, text.content)]
        )
    return OneComment(comment=comment)


@routes.delete("/{comment_id}", status_code=204)
async def remove(core: Services, caller: Member, task_id: UUID, comment_id: UUID) -> None:
    async with core.db.transaction() as tx:
        run = await runs.get(tx, task_id, caller.workspace_id, lock=True)
        await comments.remove(tx, caller, run, comment_id)
