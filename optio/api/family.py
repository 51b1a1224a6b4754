"""Subtasks and dependencies."""

from typing import Annotated
from uuid import UUID

from pydantic import Field

from optio.api.requests import Member, Services, Start, Viewer, router
from optio.api.views import Ok, Task, task_view
from optio.db import runs
from optio.db.database import Transaction
from optio.domain.encoding import Json
from optio.domain.runs import State
from optio.domain.values import Record
from optio.services.pulls import reviews
from optio.services.runs import dependencies, subtasks

routes = router("/api/tasks/{task_id}", "Subtasks and dependencies")


class OneSubtask(Record):
    subtask: Task


class Subtasks(Record):
    subtasks: list[Task]


class ReviewStarted(Record):
    review_task_id: UUID


class Related(Record):
    id: UUID
    title: str
    state: State
    dependency_id: UUID


class NewDependencies(Record):
    depends_on_ids: Annotated[list[UUID], Field(min_length=1, max_length=100)]


@routes.get("/subtasks")
async def list_subtasks(core: Services, caller: Viewer, task_id: UUID) -> Subtasks:
    own = await subtasks.of(core.db, await runs.get(core.db, task_id, caller.workspace_id))
    return Subtasks(subtasks=[task_view(run) for run in own])


@routes.post("/subtasks", status_code=201, responses={201: {"model": OneSubtask}})
async def add_subtask(start: Start, task_id: UUID, new: subtasks.NewSubtask) -> Json:
    async def work(tx: Transaction) -> OneSubtask:
        parent = await runs.get(tx, task_id, start.caller.workspace_id, lock=True)
        return OneSubtask(subtask=task_view(await subtasks.add(tx, parent, start.caller.user_id, new)))

    return await start(work)


@routes.post("/review", status_code=201, responses={201: {"model": ReviewStarted}})
async def review(start: Start, task_id: UUID) -> Json:
    """Have the review agent judge the head of the task's pull request."""

    async def work(tx: Transaction) -> ReviewStarted:
        parent = await runs.get(tx, task_id, start.caller.workspace_id, lock=True)
        return ReviewStarted(review_task_id=(await reviews.request(tx, parent, start.caller.user_id)).id)

    return await start(work)


@routes.get("/subtasks/status")
async def blockers(core: Services, caller: Viewer, task_id: UUID) -> subtasks.Blockers:
    """Of the subtasks that hold its merge."""
    return await subtasks.blockers(core.db, await runs.get(core.db, task_id, caller.workspace_id))


@routes.get("/dependencies")
async def list_dependencies(core: Services, caller: Viewer, task_id: UUID) -> dict[str, list[Related]]:
    found = await dependencies.of(core.db, await runs.get(core.db, task_id, caller.workspace_id))
    return {"dependencies": [Related.model_validate(row) for row in found]}


@routes.get("/dependents")
async def list_dependents(core: Services, caller: Viewer, task_id: UUID) -> dict[str, list[Related]]:
    found = await dependencies.dependents(core.db, await runs.get(core.db, task_id, caller.workspace_id))
    return {"dependents": [Related.model_validate(row) for row in found]}


@routes.post("/dependencies", status_code=201)
async def add_dependencies(core: Services, caller: Member, task_id: UUID, new: NewDependencies) -> Ok:
    async with core.db.transaction() as tx:
        await dependencies.add(tx, caller.workspace_id, task_id, new.depends_on_ids)
    return Ok()


@routes.delete("/dependencies/{other_id}", status_code=204)
async def remove_dependency(core: Services, caller: Member, task_id: UUID, other_id: UUID) -> None:
    await dependencies.remove(core.db, await runs.get(core.db, task_id, caller.workspace_id), other_id)
