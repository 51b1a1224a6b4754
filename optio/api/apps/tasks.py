"""App tasks: as an app starts and follows them, and as their page shows them."""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, Header, Query, Response

from optio.api.coded import Entitled, as_json, router
from optio.api.requests import Services
from optio.api.views import Ok
from optio.db import runs
from optio.domain.apps.status import Status, status_of
from optio.domain.errors import Forbidden
from optio.domain.rights import Rights
from optio.services.apps import catalog, conversation, links, starting
from optio.services.apps.links import AppTask
from optio.services.runs import comments, tasks

routes = router("/api", "App tasks")


class Cancelled(AppTask):
    run_may_continue: bool
    """It was at work. Its agent can no longer write, and is being stopped."""


def _require_person(rights: Rights, verb: str) -> None:
    if rights.caller.is_agent:
        raise Forbidden(f"only a person using an app can {verb} a task")


async def _may_start(rights: Entitled) -> Rights:
    """As a dependency, so that this comes before a complaint about the body."""
    _require_person(rights, "start")
    rights.require_running_apps()
    return rights


@routes.post("/apps/{slug}/tasks")
async def start(
    core: Services,
    rights: Annotated[Rights, Depends(_may_start)],
    slug: str,
    asked: starting.Start,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> AppTask:
    limit = core.settings.max_workflow_concurrent
    return await starting.start(core.db, rights, slug, asked, idempotency_key, limit)


@routes.get("/apps/{slug}/tasks")
async def listing(
    core: Services,
    rights: Entitled,
    slug: str,
    template: str | None = None,
    row_id: Annotated[str | None, Query(alias="rowId")] = None,
) -> list[AppTask]:
    """The newest 50."""
    release = await catalog.opened(core.db, rights, slug)
    return await links.listing(core.db, release.app.id, template, row_id)


@routes.get("/apps/{slug}/tasks/{task_id}")
async def read(core: Services, rights: Entitled, slug: str, task_id: str) -> AppTask:
    release = await catalog.opened(core.db, rights, slug)
    return await links.get(core.db, release.app.id, links.task_id(task_id))


@routes.post("/apps/{slug}/tasks/{task_id}/cancel")
async def cancel(core: Services, rights: Entitled, slug: str, task_id: str) -> Cancelled:
    _require_person(rights, "cancel")
    async with core.db.transaction() as tx:
        app_id = (await catalog.opened(tx, rights, slug)).app.id
        run = await runs.get(tx, (await links.get(tx, app_id, links.task_id(task_id))).id, lock=True)
        await tasks.cancel(tx, run, rights.caller.user_id)
        was_working = status_of(run.state, run.attention_reason) is Status.WORKING
        return Cancelled(**vars(await links.get(tx, app_id, run.id)), run_may_continue=was_working)


@routes.get("/app-tasks/{task_id}")
async def read_whole(core: Services, rights: Entitled, task_id: UUID) -> Response:
    """The task with its text, app, agent and comments. For members, and for the agent that it is given to."""
    return as_json(await conversation.read(core.db, rights, task_id))


@routes.post("/app-tasks/{task_id}/comments")
async def comment(core: Services, rights: Entitled, task_id: UUID, new: conversation.NewComment) -> Response:
    async with core.db.transaction() as tx:
        return as_json(await conversation.comment(tx, rights, task_id, new.body))


@routes.delete("/app-tasks/{task_id}/comments/{comment_id}")
async def delete_comment(core: Services, rights: Entitled, task_id: UUID, comment_id: UUID) -> Ok:
    async with core.db.transaction() as tx:
        run, _ = await conversation.reach(tx, rights, task_id, to_change=True)
        await comments.remove(tx, rights.caller, run, comment_id)
    return Ok()


@routes.post("/app-tasks/{task_id}/status")
async def set_status(
    core: Services, rights: Entitled, task_id: UUID, change: conversation.StatusChange
) -> AppTask:
    """A person sets `done`, or `todo` to have the agent go on. The agent sets any of the others."""
    async with core.db.transaction() as tx:
        return await conversation.set_status(tx, rights, task_id, change)
