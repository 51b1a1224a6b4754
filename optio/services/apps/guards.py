"""An app task's own rules for what can be done to any run. They hold on every route."""

from typing import Any
from uuid import UUID

from sqlalchemy import select, update

from optio.db.database import Queries, Transaction
from optio.db.tables import App, Run, TaskLink
from optio.domain.access import Caller
from optio.domain.apps.status import require_open
from optio.domain.errors import Disabled, Forbidden
from optio.domain.rights import Rights
from optio.services.accounts import agents, audit, groups, members
from optio.services.apps import links


async def app_of(db: Queries, link: TaskLink) -> App:
    return await db.one(select(App).where(App.id == link.app_id))


async def record(
    tx: Transaction, actor: Caller | UUID, operation: str, link: TaskLink, app: App, **more: Any
) -> None:
    version = app.current_version
    about = {"app": app.slug, "appId": app.id, "version": version, "via": f"app@{app.slug}@{version}"}
    about |= {"template": link.template, "agentId": link.agent_id, "issueId": link.run_id}
    await audit.add(tx, actor, operation, link.table_name, **about, **more)


async def before_cancel(tx: Transaction, run: Run, user_id: UUID | None) -> None:
    """With no user, the cancel came from Temporal."""
    link = await links.of_run(tx, run)
    caller = user_id and (await _rights(tx, run, user_id)).caller
    if caller and not caller.is_manager and caller.user_id != link.started_by:
        raise Forbidden("only the person who started this task or a company admin can cancel it")
    require_open(run.state)
    await record(tx, caller or run.workspace_id, "app_task_cancel", link, await app_of(tx, link))


async def before_more_work(tx: Transaction, run: Run, user_id: UUID | None) -> None:
    """A reply, a message, a resume or a retry gives the agent work, just as a start does."""
    require_open(run.state)
    agent = await agents.find(tx, (await links.of_run(tx, run)).agent_id)
    if agent and user_id:
        rights = await _rights(tx, run, user_id)
        rights.require_assigning(agent.id, agent.name, is_protected=agent.protected)
    if refusal := agents.refusal(agent):
        raise Disabled(refusal)
    await tx.execute(update(TaskLink).where(TaskLink.run_id == run.id).values(waiting_reason=None))


async def _rights(tx: Transaction, run: Run, user_id: UUID) -> Rights:
    rights = await groups.rights_of(tx, await members.as_caller(tx, run.workspace_id, user_id))
    rights.require_running_apps()
    return rights
