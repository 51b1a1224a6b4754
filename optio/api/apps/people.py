"""Members, groups and the audit."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Body, Query
from pydantic import Field

from optio.api.coded import Manager, router
from optio.api.requests import Services
from optio.api.views import Ok
from optio.domain.access import MemberStatus, Role, grant_of, new_token
from optio.domain.encoding import Json
from optio.domain.values import Instant, Record
from optio.services.accounts import audit, groups, keys, members

routes = router("/api", "Access")


class Member(Record):
    id: UUID
    user_id: UUID = Field(validation_alias="id")
    name: str = Field(validation_alias="display_name")
    display_name: str
    email: str | None
    role: Role
    status: MemberStatus
    assign: Literal["all"] | list[UUID] | None
    apps_only: bool
    key: str | None = Field(None, exclude_if=lambda key: key is None)


def _member(person: Any, key: str | None = None) -> Member:
    grant = grant_of(person.role, person.assigns_all, person.assigns)
    return Member.model_validate({**person._asdict(), "assign": grant, "key": key})


class OneMember(Record):
    member: Member


class Invited(OneMember):
    key: str
    token: str
    """The same as `key`."""


class Members(Record):
    members: list[Member]


class Group(groups.NewGroup):
    id: UUID


class OneGroup(Record):
    group: Group


class Groups(Record):
    groups: list[Group]


class AuditRow(Record):
    id: int
    company_id: UUID = Field(validation_alias="workspace_id")
    actor_kind: str
    actor_id: UUID | None
    run_id: UUID | None
    operation: str
    table: str | None = Field(validation_alias="table_name")
    details: Json
    created_at: Instant


class AuditPaging(Record):
    operation: str | None = None
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


class Audit(Record):
    rows: list[AuditRow]
    limit: int
    offset: int


@routes.post("/members")
async def add_member(core: Services, caller: Manager, new: members.NewMember) -> Invited:
    """Add a person to the workspace, with a first key to hand to them."""
    key = new_token()
    async with core.db.transaction() as tx:
        user_id = await members.add(tx, caller, new)
        await keys.create(tx, await members.as_caller(tx, caller.workspace_id, user_id), "First token", key)
        return Invited(member=_member(await members.get(tx, caller, user_id), key), key=key, token=key)


@routes.get("/members")
async def list_members(core: Services, caller: Manager) -> Members:
    return Members(members=[_member(person) for person in await members.listing(core.db, caller)])


@routes.patch("/members/{user_id}")
async def change_member(core: Services, caller: Manager, user_id: UUID, change: members.Change) -> OneMember:
    async with core.db.transaction() as tx:
        await members.change(tx, caller, user_id, change)
        return OneMember(member=_member(await members.get(tx, caller, user_id)))


@routes.delete("/members/{user_id}", status_code=204)
async def remove_member(core: Services, caller: Manager, user_id: UUID) -> None:
    """Unlike the status `removed`, this also revokes their keys and takes them off the list."""
    async with core.db.transaction() as tx:
        await members.remove(tx, caller, user_id)


@routes.get("/groups")
async def list_groups(core: Services, caller: Manager) -> Groups:
    return Groups(groups=await groups.listing(core.db, caller))


@routes.post("/groups")
async def add_group(core: Services, caller: Manager, new: groups.NewGroup) -> OneGroup:
    async with core.db.transaction() as tx:
        return OneGroup(group=await groups.create(tx, caller, new))


@routes.patch("/groups/{group_id}")
async def change_group(
    core: Services, caller: Manager, group_id: UUID, patch: Annotated[Json, Body()]
) -> OneGroup:
    async with core.db.transaction() as tx:
        return OneGroup(group=await groups.change(tx, caller, group_id, patch))


@routes.delete("/groups/{group_id}")
async def remove_group(core: Services, caller: Manager, group_id: UUID) -> Ok:
    async with core.db.transaction() as tx:
        await groups.remove(tx, caller, group_id)
    return Ok()


@routes.get("/audit")
async def read_audit(core: Services, caller: Manager, paging: Annotated[AuditPaging, Query()]) -> Audit:
    """Newest first."""
    rows = await audit.page(core.db, caller, paging.operation, paging.limit, paging.offset)
    return Audit(rows=rows, limit=paging.limit, offset=paging.offset)
