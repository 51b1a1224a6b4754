"""Agents."""

from typing import Annotated
from uuid import UUID

from fastapi import Body
from pydantic import Field

from optio.api.coded import Manager, router
from optio.api.requests import Services
from optio.api.views import Ok
from optio.db import tables
from optio.domain.access import Level, new_token
from optio.domain.encoding import Json
from optio.domain.staff import Terms, Workings
from optio.domain.values import AnyCase, Instant, Money, Record
from optio.services.accounts import agents, keys
from optio.services.apps import turns

routes = router("/api", "Agents")


class NewAgent(Terms, Workings):
    pass


class Agent(NewAgent):
    id: UUID
    spent_usd: Money
    created_at: Instant
    key: str | None = Field(None, exclude_if=lambda key: key is None)


def _view(agent: tables.Agent, key: str | None = None) -> Agent:
    own = {name: getattr(agent, name) for name in (*Terms.model_fields, "id", "spent_usd", "created_at")}
    return Agent(**vars(agent.workings), **own, key=key)


class OneAgent(Record):
    agent: Agent


class Hired(OneAgent):
    key: str


class Agents(Record):
    agents: list[Agent]


class Company(Record):
    default_agent_level: Annotated[Level, AnyCase]


@routes.get("/agents")
async def list_agents(core: Services, caller: Manager) -> Agents:
    return Agents(agents=[_view(agent) for agent in await agents.listing(core.db, caller)])


@routes.post("/agents")
async def add_agent(core: Services, caller: Manager, new: NewAgent) -> Hired:
    """Its key is shown only here."""
    key, fields = new_token(), vars(new)
    async with core.db.transaction() as tx:
        agent = await agents.create(tx, caller, Terms(**fields), Workings(**fields), keys.digest(key))
    return Hired(agent=_view(agent, key), key=key)


@routes.patch("/agents/{agent_id}")
async def change_agent(
    core: Services, caller: Manager, agent_id: UUID, patch: Annotated[Json, Body()]
) -> OneAgent:
    """An agent that can no longer run is stopped, and its unfinished tasks are blocked."""
    async with core.db.transaction() as tx:
        agent = await agents.change(tx, caller, agent_id, patch)
    await turns.block_stranded(core.db)
    return OneAgent(agent=_view(agent))


@routes.delete("/agents/{agent_id}")
async def remove_agent(core: Services, caller: Manager, agent_id: UUID) -> Ok:
    """Its tasks stay readable."""
    async with core.db.transaction() as tx:
        await agents.remove(tx, caller, agent_id)
    await turns.block_stranded(core.db)
    return Ok()


@routes.get("/company")
async def read_company(core: Services, caller: Manager) -> Company:
    return Company(default_agent_level=await agents.default_level(core.db, caller))


@routes.patch("/company")
async def change_company(core: Services, caller: Manager, company: Company) -> Company:
    """Set the level of agents that have none of their own."""
    async with core.db.transaction() as tx:
        await agents.set_default_level(tx, caller, company.default_agent_level)
    return company
