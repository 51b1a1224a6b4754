"""The original Optio's `/api/jobs`, `/api/task-configs` and `/api/workflow-runs`. They only rename."""

import sys
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from optio.api import actions, listings, logs, tasks, triggers
from optio.api import definitions as unified
from optio.api.requests import Member, Services, Start, Viewer, router
from optio.api.views import OneRun, definition_view, task_view
from optio.db import runs
from optio.domain.definitions import Blueprint, DefinitionType, Standalone
from optio.domain.encoding import Json
from optio.domain.errors import Invalid, NotFound, WrongState
from optio.domain.runs import Kind
from optio.services.automation import definitions
from optio.services.runs import progress

routes = router("/api", "Aliases")

JOBS, CONFIGS = DefinitionType.STANDALONE, DefinitionType.BLUEPRINT


def only(of_type: DefinitionType) -> Any:
    async def check(core: Services, caller: Viewer, task_id: UUID) -> None:
        await definitions.get(core.db, caller, task_id, of_type)

    return Depends(check)


@routes.get("/jobs/stats")
async def job_stats(core: Services, caller: Viewer) -> tasks.Counted:
    return await tasks.stats(core, caller, Kind.STANDALONE_RUN)


def _rename_definitions(path: str, of_type: DefinitionType, one: str, many: str) -> None:
    async def listing(core: Services, caller: Viewer) -> Json:
        found = await definitions.listing(core.db, caller, of_type)
        summaries = await progress.summaries(core.db, found)
        return {many: [definition_view(definition, summaries[definition.id]) for definition in found]}

    async def create(start: Start, fields: unified.Patch) -> Json:
        new = (Standalone if of_type is JOBS else Blueprint).model_validate(fields | {"type": of_type})
        return {one: (await tasks.create(start, new))["task"]}

    async def read(core: Services, caller: Viewer, task_id: UUID) -> Json:
        return {one: (await tasks.read(core, caller, task_id)).task}

    async def change(core: Services, caller: Member, task_id: UUID, patch: unified.Patch) -> Json:
        return {one: (await unified.change(core, caller, task_id, patch)).task}

    async def clone(core: Services, caller: Member, task_id: UUID) -> Json:
        return {one: (await unified.clone(core, caller, task_id)).task}

    routes.add_api_route(path, listing, name=f"list_{many}")
    routes.add_api_route(path, create, methods=["POST"], status_code=201, name=f"create_{one}")
    for method, suffix, endpoint, status in (
        ("GET", "", read, 200),
        ("PATCH", "", change, 200),
        ("DELETE", "", unified.remove, 204),
        ("POST", "/clone", clone, 201),
        ("GET", "/runs", unified.list_runs, 200),
        ("GET", "/triggers", triggers.list_triggers, 200),
        ("POST", "/triggers", triggers.create_trigger, 201),
        ("PATCH", "/triggers/{trigger_id}", triggers.change_trigger, 200),
        ("DELETE", "/triggers/{trigger_id}", triggers.remove_trigger, 204),
        ("GET", "/triggers/{trigger_id}/deliveries", triggers.list_deliveries, 200),
    ):
        routes.add_api_route(
            f"{path}/{{task_id}}{suffix}",
            endpoint,
            methods=[method],
            status_code=status,
            dependencies=[only(of_type)],
            name=f"{endpoint.__name__}_{one}",
            openapi_extra=listings.PAGING_DESCRIBED if endpoint is unified.list_runs else None,
        )


_rename_definitions("/jobs", JOBS, "workflow", "workflows")
_rename_definitions("/task-configs", CONFIGS, "taskConfig", "taskConfigs")


@routes.post("/jobs/{task_id}/runs", status_code=201)
async def run_job(
    core: Services, start: Start, task_id: UUID, request: unified.RunRequest | None = None
) -> OneRun:
    try:
        await only(JOBS).dependency(core, start.caller, task_id)
    except NotFound as unknown:
        raise Invalid(str(unknown)) from None
    started = await unified.run_now(start, task_id, request)
    return await unified.read_run(core, start.caller, task_id, UUID(started["runId"]))


@routes.post("/task-configs/{task_id}/run", status_code=202, dependencies=[only(CONFIGS)])
async def run_config(start: Start, task_id: UUID, request: unified.RunRequest | None = None) -> Json:
    started = await unified.run_now(start, task_id, request)
    return {"taskId": started["runId"], "taskIds": started["runIds"]}


async def _standalone_run(core: Services, caller: Viewer, task_id: UUID) -> OneRun:
    run = await runs.get(core.db, task_id, caller.workspace_id)
    if run.kind is not Kind.STANDALONE_RUN:
        raise NotFound("There is no run with that id.")
    return OneRun(run=task_view(run))


class AllLogs(logs.Paging):
    limit: int = Field(sys.maxsize, ge=1)


routes.add_api_route("/workflow-runs/{task_id}", _standalone_run, name="read_workflow_run")


@routes.post("/workflow-runs/{task_id}/{action}", dependencies=[Depends(_standalone_run)])
async def steer_run(start: Start, task_id: UUID, action: Literal["retry", "cancel"]) -> Json:
    try:
        return {
            "run": (await {"retry": actions.retry, "cancel": actions.cancel}[action](start, task_id))["task"]
        }
    except WrongState as refusal:
        raise Invalid(str(refusal)) from None


@routes.get("/workflow-runs/{task_id}/logs", dependencies=[Depends(_standalone_run)])
async def run_logs(
    core: Services, caller: Viewer, task_id: UUID, paging: Annotated[AllLogs, Query()]
) -> StreamingResponse:
    return await logs.read(core, caller, task_id, paging)
