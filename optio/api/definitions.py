"""Changing definitions, and running them. A task that is itself a run answers 405 here."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import Body, Response

from optio.api import listings
from optio.api.requests import Member, Services, Start, Viewer, router
from optio.api.views import DefinitionView, OneRun, Task, definition_view, task_view
from optio.db import runs
from optio.db.database import Transaction
from optio.domain.encoding import Json
from optio.domain.errors import NotFound
from optio.domain.params import Params
from optio.domain.runs import Kind
from optio.domain.values import Record
from optio.services.automation import definitions, triggers
from optio.services.automation.spawning import Firing, spawn
from optio.services.runs import search

routes = router("/api/tasks", "Definitions")

_written = listings.Written()

Patch = Annotated[dict[str, Any], Body(description="Any of the fields that the definition was made with.")]


class OneDefinition(Record):
    task: DefinitionView


class RunRequest(Record):
    params: Params | None = None
    trigger_id: UUID | None = None
    """One of the task's triggers, to record as the run's origin."""


class Started(Record):
    run_id: UUID
    run_ids: list[UUID]
    """One for each of a blueprint's repos."""
    type: Kind


class Runs(Record):
    runs: list[Task]


@routes.patch("/{task_id}")
async def change(core: Services, caller: Member, task_id: UUID, patch: Patch) -> OneDefinition:
    """Each field given is replaced whole. `enabled` pauses and resumes."""
    async with core.db.transaction() as tx:
        definition = await definitions.get(tx, caller, task_id, lock=True)
        return OneDefinition(task=definition_view(await definitions.change(tx, caller, definition, patch)))


@routes.delete("/{task_id}", status_code=204)
async def remove(core: Services, caller: Member, task_id: UUID) -> None:
    """A standalone task takes its runs and their logs along. A blueprint's tasks are kept."""
    async with core.db.transaction() as tx:
        await definitions.remove(tx, caller, await definitions.get(tx, caller, task_id, lock=True))


@routes.post("/{task_id}/clone", status_code=201)
async def clone(core: Services, caller: Member, task_id: UUID) -> OneDefinition:
    """The copy is paused, and has every trigger but the webhooks."""
    async with core.db.transaction() as tx:
        original = await definitions.get(tx, caller, task_id)
        copy = await definitions.clone(tx, caller, original)
        await triggers.copy(tx, original, copy)
    return OneDefinition(task=definition_view(copy))


@routes.post("/{task_id}/runs", status_code=202, responses={202: {"model": Started}})
async def run_now(start: Start, task_id: UUID, request: RunRequest | None = None) -> Json:
    async def work(tx: Transaction) -> Started:
        definition = await definitions.get(tx, start.caller, task_id, lock=True)
        asked = request or RunRequest()
        if asked.trigger_id:
            await triggers.require_enabled(tx, definition, asked.trigger_id)
        firing = Firing(asked.params or {}, start.caller.user_id, asked.trigger_id)
        spawned = await spawn(tx, definition, firing)
        return Started(run_id=spawned[0].id, run_ids=[run.id for run in spawned], type=spawned[0].kind)

    return await start(work)


@routes.get("/{task_id}/runs", responses={200: {"model": Runs}}, openapi_extra=listings.PAGING_DESCRIBED)
async def list_runs(core: Services, caller: Viewer, task_id: UUID, paging: listings.Paging) -> Response:
    """Newest first."""
    listed = await core.db.read_together(search.versions_of_runs, caller.workspace_id, task_id, paging)
    if not listed:
        await definitions.get(core.db, caller, task_id)
    return Response(b'{"runs":%b}' % await _written.array(core.db, listed), media_type="application/json")


@routes.get("/{task_id}/runs/{run_id}")
async def read_run(core: Services, caller: Viewer, task_id: UUID, run_id: UUID) -> OneRun:
    definition, run = await definitions.get(core.db, caller, task_id), await runs.find(core.db, run_id)
    if not run or run.definition_id != definition.id:
        raise NotFound("The task has no run with that id.")
    return OneRun(run=task_view(run))
