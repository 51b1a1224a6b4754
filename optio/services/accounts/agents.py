"""A workspace's named agents, and their keys."""

from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import bindparam, delete, func, insert, select, update

from optio.db import feed
from optio.db.database import Queries, Transaction
from optio.db.tables import Agent, Group, Member, Workspace
from optio.domain.access import Caller, Level, Role
from optio.domain.apps.publishing import Candidate
from optio.domain.errors import Conflict, NotFound
from optio.domain.staff import OVER_BUDGET, AgentStatus, Terms, Workings
from optio.domain.values import patched
from optio.services.accounts import audit, groups

_LEVEL = func.coalesce(Agent.level, Workspace.default_agent_level).label("level")
_BY_ID = select(Agent).where(Agent.id == bindparam("id"))
_ACTING = select(Agent.id, Agent.workspace_id, Agent.name, Agent.status, _LEVEL).join(Workspace)
_ACTING_BY_ID = _ACTING.where(Agent.id == bindparam("id"))


async def find(db: Queries, agent_id: UUID) -> Agent | None:
    return await db.first(_BY_ID, id=agent_id)


async def as_caller(db: Queries, agent_id: UUID, run_id: UUID) -> Caller | None:
    """None for one that is deleted, terminated or yet to be approved."""
    return _caller(await db.row(_ACTING_BY_ID, id=agent_id), run_id)


async def holder_of(db: Queries, key_digest: bytes) -> Caller | None:
    return _caller(await db.row(_ACTING.where(Agent.key_digest == key_digest)), None)


def _caller(found: Any, run_id: UUID | None) -> Caller | None:
    if not found or not found.status.is_employed:
        return None
    return Caller(found.id, found.workspace_id, Role.MEMBER, agent_level=found.level, run_id=run_id)


def refusal(agent: Agent | None) -> str | None:
    """Why it cannot be woken now."""
    if not agent or agent.status is not AgentStatus.ACTIVE:
        return "The agent is paused or not available right now."
    return OVER_BUDGET if agent.budget_usd is not None and agent.spent_usd >= agent.budget_usd else None


async def candidates(db: Queries, workspace_id: UUID) -> list[Candidate]:
    own = await db.execute(_ACTING.where(Workspace.id == workspace_id))
    return [Candidate(row.id, row.name, row.status, row.level.covers(Level.WRITE)) for row in own]


async def listing(db: Queries, caller: Caller) -> list[Agent]:
    own = select(Agent).where(Agent.workspace_id == caller.workspace_id)
    return await db.all(own.order_by(Agent.name, Agent.created_at))


async def create(
    tx: Transaction, caller: Caller, terms: Terms, workings: Workings, key_digest: bytes
) -> Agent:
    agent_id = uuid4()
    agent = await tx.one(
        insert(Agent).returning(Agent),
        id=agent_id,
        workspace_id=caller.workspace_id,
        lane=f"agent-{agent_id}",
        workings=workings,
        key_digest=key_digest,
        **vars(terms),
    )
    if terms.level:
        await audit.add(tx, caller, "set_agent_grant", agentId=agent.id, level=terms.level)
    return agent


async def change(tx: Transaction, caller: Caller, agent_id: UUID, patch: dict[str, Any]) -> Agent:
    agent = await _locked(tx, caller, agent_id)
    terms, workings = patched(Terms.model_validate(agent), patch), patched(agent.workings, patch)
    if agent.status is AgentStatus.TERMINATED and terms.status is not agent.status:
        raise Conflict("A terminated agent stays terminated. Make a new one.")
    if terms.level is not agent.level:
        await audit.add(tx, caller, "set_agent_grant", agentId=agent.id, level=terms.level)
    tx.hint(feed.QUEUE, groups.access_hint(caller.workspace_id))
    changed = update(Agent).where(Agent.id == agent_id).values(workings=workings, **vars(terms))
    return await tx.one(changed.returning(Agent))


async def remove(tx: Transaction, caller: Caller, agent_id: UUID) -> None:
    await _locked(tx, caller, agent_id)
    await tx.execute(delete(Agent).where(Agent.id == agent_id))
    await groups.forget(tx, caller, Group.agent_ids, agent_id)
    holders = update(Member).where(Member.workspace_id == caller.workspace_id, Member.assigns.is_not(None))
    await tx.execute(holders.values(assigns=func.array_remove(Member.assigns, agent_id)))


async def default_level(db: Queries, caller: Caller) -> Level:
    own = select(Workspace.default_agent_level).where(Workspace.id == caller.workspace_id)
    return await db.value(own) or Level.NONE


async def set_default_level(tx: Transaction, caller: Caller, level: Level) -> None:
    own = update(Workspace).where(Workspace.id == caller.workspace_id)
    await tx.execute(own.values(default_agent_level=level))
    await audit.add(tx, caller, "set_default_agent_level", level=level)
    tx.hint(groups.access_hint(caller.workspace_id))


async def _locked(tx: Transaction, caller: Caller, agent_id: UUID) -> Agent:
    agent = await tx.first(_BY_ID.with_for_update(), id=agent_id)
    if not agent or agent.workspace_id != caller.workspace_id:
        raise NotFound("There is no agent with that id.")
    return agent
