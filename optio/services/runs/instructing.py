"""Who may tell a run's agent what to do, and so decide what is done with its secrets."""

from sqlalchemy import select

from optio.db.database import Queries
from optio.db.tables import Definition, Run, Secret
from optio.domain.access import Caller, Role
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
