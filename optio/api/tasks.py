"""Making, finding and reading tasks of every type."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Query
from pydantic import Discriminator, Tag

from optio.api.requests import Services, Start, Viewer, router
from optio.api.views import (
    AnyTask,
    StallInfo,
    TaskEvent,
    any_view,
    definition_view,
    stall_info,
    task_view,
    with_authors,
)
from optio.db import events, logs, runs, turns
from optio.db.database import Transaction
from optio.domain.definitions import Blueprint, Standalone
from optio.domain.encoding import Json
from optio.domain.runs import Kind, State
from optio.domain.values import Record
from optio.services.automation import definitions
from optio.services.runs import progress, search, subtasks, tasks

routes = router("/api/tasks", "Tasks")


def _type_of(fields: Any) -> Any:
    return fields.get("type") or Kind.REPO_TASK if isinstance(fields, dict) else Kind.REPO_TASK


NewTask = Annotated[
    Annotated[tasks.NewRepoTask, Tag("repo-task")]
    | Annotated[Blueprint, Tag("repo-blueprint")]
    | Annotated[Standalone, Tag("standalone")],
    Discriminator(
        _type_of,
        custom_error_type="type",
        custom_error_message="type: must be repo-task, repo-blueprint or standalone",
    ),
]


class Paging(search.Paging):
    type: search.TypeFilter = "repo-task"


class Search(search.Filters):
    type: search.TypeFilter = "repo-task"
    cursor: str | None = None


class Created(Record):
    task: AnyTask


class Page(Record):
    tasks: list[AnyTask]
    limit: int
    offset: int


class Found(Record):
    tasks: list[AnyTask]
    next_cursor: str | None
    has_more: bool


class Counted(Record):
    stats: progress.Stats


class Detail(Created):
    pending_reason: str | None = None
    pipeline_progress: subtasks.Pipeline | None = None
    stall_info: StallInfo | None = None


class Timeline(Record):
    events: list[TaskEvent]


@routes.post("", status_code=201, responses={201: {"model": Created}})
async def create(start: Start, new: Annotated[NewTask, Body()]) -> Json:
    """A repo task is queued at once. A definition starts nothing."""

    async def work(tx: Transaction) -> Created:
        caller = start.caller
        if isinstance(new, tasks.NewRepoTask):
            return Created(task=task_view(await tasks.submit(tx, caller.workspace_id, caller.user_id, new)))
        return Created(task=definition_view(await definitions.create(tx, caller, new)))

    return await start(work)


@routes.get("")
async def listing(core: Services, caller: Viewer, paging: Annotated[Paging, Query()]) -> Page:
    """Newest first."""
    found, _ = await search.find(core.db, caller, paging.type, paging, paging.offset)
    return Page(tasks=[any_view(row) for row in found], limit=paging.limit, offset=paging.offset)


@routes.get("/search")
async def find(core: Services, caller: Viewer, query: Annotated[Search, Query()]) -> Found:
    """Newest first, by a cursor that stays right while tasks are added."""
    found, has_more = await search.find(core.db, caller, query.type, query, cursor=query.cursor)
    cursor = search.cursor_after(found[-1]) if has_more else None
    return Found(tasks=[any_view(row) for row in found], next_cursor=cursor, has_more=has_more)


@routes.get("/stats")
async def stats(
    core: Services, caller: Viewer, kind: Annotated[Kind, Query(alias="type")] = Kind.REPO_TASK
) -> Counted:
    """Runs, counted by stage."""
    return Counted(stats=await progress.stats(core.db, caller, kind))


@routes.get("/{task_id}")
async def read(core: Services, caller: Viewer, task_id: UUID) -> Detail:
    """A run, with why it waits or how long it has been silent; or a definition, with its runs summed up."""
    run = await runs.find(core.db, task_id)
    if not run or run.workspace_id != caller.workspace_id:
        definition = await definitions.get(core.db, caller, task_id)
        summaries = await progress.summaries(core.db, [definition])
        return Detail(task=definition_view(definition, summaries[task_id]))
    detail = Detail(
        task=task_view(run), pending_reason=await progress.pending_reason(core.db, run, core.settings)
    )
    detail.pipeline_progress = await subtasks.pipeline(core.db, run) if run.repo_url else None
    if run.state is State.RUNNING and (turn := await turns.live_of(core.db, run.id)):
        threshold_ms = turn.recipe.stall_threshold_ms or core.settings.stall_threshold_ms
        detail.stall_info = stall_info(run, threshold_ms, await logs.last(core.db, run.id))
    return detail


@routes.get("/{task_id}/events")
async def timeline(core: Services, caller: Viewer, task_id: UUID) -> Timeline:
    """A run's changes of state, oldest first."""
    run = await runs.get(core.db, task_id, caller.workspace_id)
    moves = [event for event in await events.of_run(core.db, run.id) if event.to_state]
    return Timeline(events=await with_authors(core.db, TaskEvent, moves))
