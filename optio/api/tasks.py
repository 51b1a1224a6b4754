"""Making, finding and reading tasks."""

from typing import Annotated
from uuid import UUID

from fastapi import Query
from pydantic import Field

from optio.api.requests import Services, Start, Viewer, router
from optio.api.views import Author, OneTask, StallInfo, Task, TaskEvent, stall_info, task_view
from optio.db import events, logs, runs, turns
from optio.db.columns import Json
from optio.db.database import Transaction
from optio.domain.runs import Kind, State
from optio.domain.values import Record
from optio.services import members, search, tasks

routes = router("/api/tasks", "Tasks")


class Paging(search.Filters):
    offset: int = Field(0, ge=0, le=10**9)


class Search(search.Filters):
    cursor: str | None = None


class Page(Record):
    tasks: list[Task]
    limit: int
    offset: int


class Found(Record):
    tasks: list[Task]
    next_cursor: str | None
    has_more: bool


class Counted(Record):
    stats: search.Stats


class Detail(OneTask):
    pending_reason: str | None = None
    pipeline_progress: None = None
    stall_info: StallInfo | None = None


class Timeline(Record):
    events: list[TaskEvent]


@routes.post("", status_code=201, responses={201: {"model": OneTask}})
async def create(start: Start, new: tasks.NewRepoTask) -> Json:
    """Queue a task."""

    async def work(tx: Transaction) -> OneTask:
        return OneTask(task=task_view(await tasks.submit(tx, start.caller, new)))

    return await start(work)


@routes.get("")
async def listing(core: Services, caller: Viewer, paging: Annotated[Paging, Query()]) -> Page:
    """Newest first."""
    async with core.db.autocommit() as tx:
        found = await search.find(tx, caller, paging, offset=paging.offset)
    return Page(tasks=[task_view(run) for run in found], limit=paging.limit, offset=paging.offset)


@routes.get("/search")
async def find(core: Services, caller: Viewer, query: Annotated[Search, Query()]) -> Found:
    """Newest first, by a cursor that stays right while tasks are added."""
    async with core.db.autocommit() as tx:
        found = await search.find(tx, caller, query, cursor=query.cursor, extra=1)
    page, has_more = found[: query.limit], len(found) > query.limit
    cursor = search.cursor_after(page[-1]) if has_more else None
    return Found(tasks=[task_view(run) for run in page], next_cursor=cursor, has_more=has_more)


@routes.get("/stats")
async def stats(core: Services, caller: Viewer) -> Counted:
    """Repo tasks, counted by stage."""
    async with core.db.autocommit() as tx:
        return Counted(stats=await search.stats(tx, caller, Kind.REPO_TASK))


@routes.get("/{task_id}")
async def read(core: Services, caller: Viewer, task_id: UUID) -> Detail:
    """The task, with why it waits or how long it has been silent."""
    async with core.db.autocommit() as tx:
        run = await runs.get(tx, task_id, caller.workspace_id)
        detail = Detail(
            task=task_view(run), pending_reason=await search.pending_reason(tx, run, core.settings)
        )
        if run.state is State.RUNNING and (turn := await turns.live_of(tx, run.id)):
            threshold_ms = turn.recipe.stall_threshold_ms or core.settings.stall_threshold_ms
            detail.stall_info = stall_info(run, threshold_ms, await logs.last(tx, run.id))
    return detail


@routes.get("/{task_id}/events")
async def timeline(core: Services, caller: Viewer, task_id: UUID) -> Timeline:
    """Its changes of state, oldest first."""
    async with core.db.autocommit() as tx:
        run = await runs.get(tx, task_id, caller.workspace_id)
        moves = [TaskEvent.model_validate(row) for row in await events.of_run(tx, run.id) if row.to_state]
        users = await members.users(tx, {move.user_id for move in moves})
    for move in moves:
        move.user = Author.model_validate(users[move.user_id]) if move.user_id in users else None
    return Timeline(events=moves)
