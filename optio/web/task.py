"""One run's page, and the parts of it that wait for the git host."""

import time
from urllib.parse import quote
from uuid import UUID

from fastapi import Response

from optio.api import changes, comments, tasks
from optio.api.views import Task
from optio.db import runs
from optio.db.tables import Run
from optio.domain.errors import NotFound
from optio.domain.runs import ENDED, RESUMABLE, RETRYABLE, Kind, State
from optio.domain.workflows import Attempt
from optio.services.accounts import members
from optio.services.automation import definitions
from optio.services.pulls import repos
from optio.services.runs import dependencies, streams, subtasks
from optio.settings import Settings
from optio.web.definitions import definition_page
from optio.web.pages import SignedIn, Viewing, page_router
from optio.web.stages import stages

routes = page_router()


@routes.get("/tasks/{task_id:uuid}")
async def task_page(visit: SignedIn, task_id: UUID) -> Response:
    core, caller = visit.core, visit.caller
    await streams.require_reader(core.db, caller, task_id)
    detail = await tasks.read(core, caller, task_id)
    if not isinstance(detail.task, Task):
        return await definition_page(visit, task_id)
    moves = (await tasks.timeline(core, caller, task_id)).events
    notes = (await comments.listing(core, caller, task_id)).comments
    run = await runs.get(core.db, task_id, caller.workspace_id)
    definition = await definitions.find(core.db, run.definition_id)
    author = (await members.users(core.db, {run.created_by})).get(run.created_by)
    merge_method = (await repos.settings_of(core.db, run)).merge_method if run.pr_url else None
    family = {}
    if run.kind is Kind.REPO_TASK:
        family = {
            "Part of": [await runs.get(core.db, run.parent_task_id)] if run.parent_task_id else [],
            "Subtasks": await subtasks.of(core.db, run),
            "Waits for": await dependencies.of(core.db, run),
        }
    return await visit.page(
        "task/page.html",
        run=run,
        detail=detail,
        definition=definition,
        author=author,
        family=family,
        merge_method=merge_method,
        stages=stages(run, [move.to_state for move in moves]),
        timeline=sorted([*moves, *notes], key=lambda item: item.created_at),
        temporal_url=temporal_url(core.settings, run),
        diff_edition=_diff_edition(run),
        has_ended=run.state in ENDED,
        can_retry=run.state in RETRYABLE,
        can_resume=run.state in RESUMABLE,
    )


@routes.get("/jobs/{definition_id:uuid}/runs/{run_id:uuid}")
async def standalone_run_page(visit: Viewing, definition_id: UUID, run_id: UUID) -> Response:
    if (await runs.get(visit.db, run_id, visit.caller.workspace_id)).definition_id != definition_id:
        raise NotFound("The task has no run with that id.")
    return await task_page(visit, run_id)


@routes.get("/tasks/{task_id:uuid}/diff")
async def diff(visit: Viewing, task_id: UUID) -> Response:
    return visit.part("task/diff.html", diff=await changes.diff(visit.core, visit.caller, task_id))


@routes.get("/tasks/{task_id:uuid}/checks")
async def checks(visit: Viewing, task_id: UUID) -> Response:
    return visit.part("task/checks.html", found=await changes.checks(visit.core, visit.caller, task_id))


def _diff_edition(run: Run) -> str:
    """The page reads the diff again, if it is in view, whenever this changes."""
    if run.state is State.RUNNING:
        return str(int(time.time()) // 10)
    return f"{run.state}-{run.pr_memory.head_sha if run.pr_memory else ''}"


def temporal_url(settings: Settings, run: Run) -> str | None:
    """None until its attempt has been admitted, because only then has it a workflow."""
    if not settings.temporal_ui_url or not (run.sandbox_id or run.started_at):
        return None
    workflow_id = Attempt(run.id, run.attempt).workflow_id
    namespace = f"{settings.temporal_ui_url}/namespaces/{quote(settings.temporal_namespace)}"
    return f"{namespace}/workflows/{workflow_id}"
