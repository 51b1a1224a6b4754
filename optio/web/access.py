"""The Settings pages for managers: groups, agents, who may do what with data, and the audit."""

from dataclasses import dataclass
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Query, Response

from optio.db.database import Queries
from optio.domain.access import Caller, Level, MemberStatus, Role
from optio.domain.errors import NotFound
from optio.domain.rights import Circle, Rights
from optio.domain.staff import Terms, Workings
from optio.services.accounts import agents, audit, groups, members
from optio.services.apps import catalog, publishing
from optio.web.pages import Managing, page_router

routes = page_router("/settings")

AUDIT_PAGE = 50


@dataclass(frozen=True)
class Names:
    """Of all that a group can hold, by id."""

    people: dict[UUID, str]
    agents: dict[UUID, str]
    apps: dict[UUID, str]


async def _names(db: Queries, caller: Caller) -> Names:
    people = await members.listing(db, caller)
    return Names(
        {person.id: person.display_name for person in people if person.status is not MemberStatus.REMOVED},
        {agent.id: agent.name for agent in await agents.listing(db, caller)},
        {app.id: app.name for app in await catalog.listing(db, Rights(caller))},
    )


@routes.get("/groups")
async def groups_page(visit: Managing) -> Response:
    found = await groups.listing(visit.db, visit.caller)
    names = await _names(visit.db, visit.caller)
    return await visit.page("apps/groups.html", groups=found, names=names)


@routes.get("/groups/{which}")
async def group_form(visit: Managing, which: UUID | Literal["new"]) -> Response:
    found = await groups.listing(visit.db, visit.caller)
    names = await _names(visit.db, visit.caller)
    group = next((each for each in found if each.id == which), None)
    if not group and which != "new":
        raise NotFound("There is no group with that id.")
    shown = group or groups.NewGroup.model_construct(name="")
    return visit.part("apps/group_form.html", group_id=group and group.id, group=shown, names=names)


@routes.get("/agents")
async def agents_page(visit: Managing) -> Response:
    found = await agents.listing(visit.db, visit.caller)
    default = await agents.default_level(visit.db, visit.caller)
    return await visit.page("apps/agents.html", agents=found, default_level=default)


@routes.get("/agents/{which}")
async def agent_form(visit: Managing, which: UUID | Literal["new"]) -> Response:
    found = await agents.listing(visit.db, visit.caller)
    default = await agents.default_level(visit.db, visit.caller)
    agent = next((each for each in found if each.id == which), None)
    if not agent and which != "new":
        raise NotFound("There is no agent with that id.")
    return visit.part(
        "apps/agent_form.html",
        agent_id=agent and agent.id,
        terms=agent or Terms.model_construct(name=""),
        workings=agent.workings if agent else Workings(),
        levels=list(Level),
        default_level=default,
    )


@routes.get("/data-access")
async def data_access_page(visit: Managing) -> Response:
    in_use = await publishing.in_use(visit.db, Rights(visit.caller))
    default = await agents.default_level(visit.db, visit.caller)
    everyone = await members.listing(visit.db, visit.caller)
    found = await groups.listing(visit.db, visit.caller)
    levels = [(set(group.member_ids), group.level) for group in found]
    people = []
    for person in everyone:
        circles = [Circle(person.id in ids, level, (), ()) for ids, level in levels]
        people.append((person, Rights(members.caller_from(person), circles)))
    return await visit.page(
        "apps/data_access.html", in_use=in_use, people=people, levels=list(Level), default_level=default
    )


@routes.get("/members/{user_id}")
async def member_form(visit: Managing, user_id: UUID) -> Response:
    member = await members.get(visit.db, visit.caller, user_id)
    names = await _names(visit.db, visit.caller)
    roles = [role for role in Role if visit.caller.role.covers(role)]
    return visit.part("apps/member_form.html", member=member, names=names, roles=roles)


@routes.get("/audit")
async def audit_page(
    visit: Managing, operation: str = "", offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> Response:
    operation = operation.strip().lower()
    rows = await audit.page(visit.db, visit.caller, operation, AUDIT_PAGE + 1, offset)
    people = await members.users(visit.db, {row.actor_id for row in rows})
    staff = {agent.id: agent.name for agent in await agents.listing(visit.db, visit.caller)}
    return await visit.page(
        "apps/audit.html",
        rows=rows[:AUDIT_PAGE],
        has_more=len(rows) > AUDIT_PAGE,
        actors={**{user.id: user.display_name for user in people.values()}, **staff},
        agent_names={str(agent_id): name for agent_id, name in staff.items()},
        operation=operation,
        offset=offset,
        page_size=AUDIT_PAGE,
    )
