"""Who may tell a run's agent what to do, and so decide what is done with its secrets."""

from uuid import UUID

from sqlalchemy import select

from optio.db import runs
from optio.db.database import Queries, Transaction
from optio.db.tables import Definition, Run, Secret
from optio.domain.access import Caller, Role
from optio.services.accounts import members
from optio.services.accounts.secrets import Reach


async def require_instructor(db: Queries, caller: Caller, run: Run) -> None:
    """A member may instruct an agent that holds nothing which a task of their own could not."""
    settings = await db.value(select(Definition.settings).where(Definition.id == run.definition_id))
    if settings and settings.has_grants:
        caller.require(Role.ADMIN, "Instructing a task with secrets or MCP servers")
    if (maker := Reach.of(run).user_id) not in (None, caller.user_id):
        personal = select(Secret.id).where(Secret.workspace_id == run.workspace_id, Secret.user_id == maker)
        if await db.value(personal.limit(1)):
            caller.require(Role.ADMIN, "Instructing a task that runs with its maker's own secrets")
    if run.assessment and run.parent_task_id:  # a review's verdict is told to its task's agent
        await require_instructor(db, caller, await runs.get(db, run.parent_task_id))


async def require_may_run_again(tx: Transaction, user_id: UUID, run: Run) -> None:
    """A run keeps its prompt and maker, but takes the secrets and commands that its definition has now."""
    changed = (Definition.id == run.definition_id) & (Definition.updated_at > run.created_at)
    if run.definition_id and await tx.value(select(Definition.id).where(changed)):
        await require_instructor(tx, await members.as_caller(tx, run.workspace_id, user_id), run)
