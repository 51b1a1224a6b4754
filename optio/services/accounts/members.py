"""Workspaces, and the people in them."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AliasChoices, Field
from sqlalchemy import delete, insert, select, update

from optio.db.database import Queries, Transaction
from optio.db.tables import ApiKey, Group, Install, Member, User, Workspace
from optio.domain.access import EVERY_AGENT, Caller, MemberStatus, Role, grant_of
from optio.domain.errors import Conflict, Invalid, NotFound
from optio.domain.values import AnyCase, Name, Record
from optio.services.accounts import groups

STANDING = [column for column in Member.__table__.c if column.key != "created_at"]
"""What `caller_from` reads."""

_PEOPLE = select(User.id, User.display_name, User.email, Member.created_at, *STANDING).join(Member)
_EITHER_NAME = AliasChoices("name", "displayName")


class Change(Record):
    """What is left out stays as it is."""

    name: Name | None = Field(None, validation_alias=_EITHER_NAME)
    role: Annotated[Role, AnyCase] | None = None
    status: Annotated[MemberStatus, AnyCase] | None = None
    assign: Literal["all"] | groups.Ids | None = None
    """The protected agents to which they may give work: all, those listed, or with null none."""
    apps_only: bool | None = None
    """They reach apps, data and app tasks, and nothing else of Optio."""


class NewMember(Change):
    name: Name = Field(validation_alias=_EITHER_NAME)
    email: Name | None = None


def caller_from(member: Any) -> Caller:
    return Caller(
        member.user_id,
        member.workspace_id,
        member.role,
        is_active=member.status is MemberStatus.ACTIVE,
        apps_only=member.apps_only,
        assign=grant_of(member.role, member.assigns_all, member.assigns),
    )


async def as_caller(tx: Transaction, workspace_id: UUID, user_id: UUID) -> Caller:
    own = select(Member).where(Member.workspace_id == workspace_id, Member.user_id == user_id)
    return caller_from(await tx.one(own))


async def add_user(tx: Transaction, display_name: str, email: str | None) -> User:
    return await tx.one(insert(User).returning(User), display_name=display_name, email=email)


async def add_workspace(tx: Transaction, owner_id: UUID, name: str) -> Workspace:
    workspace = await tx.one(insert(Workspace).returning(Workspace), name=name)
    await tx.execute(insert(Member).values(user_id=owner_id, workspace_id=workspace.id, role=Role.OWNER))
    return workspace


async def workspaces(db: Queries, caller: Caller) -> list[Workspace]:
    own = select(Workspace).join(Member).where(Member.user_id == caller.user_id)
    return await db.all(own.order_by(Workspace.created_at))


async def add(tx: Transaction, caller: Caller, new: NewMember) -> UUID:
    user = await add_user(tx, new.name, new.email)
    member = insert(Member).values(user_id=user.id, workspace_id=caller.workspace_id, role=Role.MEMBER)
    await tx.execute(member)
    await change(tx, caller, user.id, new)
    return user.id


async def listing(db: Queries, caller: Caller) -> list[Any]:
    people = _PEOPLE.where(Member.workspace_id == caller.workspace_id).order_by(Member.created_at)
    return await db.execute(people)


async def get(db: Queries, caller: Caller, user_id: UUID) -> Any:
    person = await db.row(_PEOPLE.where(Member.workspace_id == caller.workspace_id, User.id == user_id))
    if not person:
        raise NotFound("There is no member with that id.")
    return person


async def users(db: Queries, ids: set[UUID | None]) -> dict[UUID | None, User]:
    return {user.id: user for user in await db.all(select(User).where(User.id.in_(ids - {None})))}


async def change(tx: Transaction, caller: Caller, user_id: UUID, asked: Change) -> None:
    here = Member.workspace_id == caller.workspace_id
    active_owners = select(Member).where(
        here, Member.role == Role.OWNER, Member.status == MemberStatus.ACTIVE
    )
    owners = await tx.all(active_owners.with_for_update())
    was = await get(tx, caller, user_id)
    role, status = asked.role or was.role, asked.status or was.status
    apps_only = was.apps_only if asked.apps_only is None else asked.apps_only
    if Role.OWNER in (role, was.role):
        caller.require(Role.OWNER, "Adding or changing an owner")
    if (role, status) != (Role.OWNER, MemberStatus.ACTIVE):
        if [owner.user_id for owner in owners] == [user_id]:
            raise Conflict("A workspace needs an owner. Make someone else one first.")
        if await tx.value(select(Install.owner_id)) == user_id:
            raise Conflict("The first owner, who holds OPTIO_ADMIN_TOKEN, always stays an owner.")
    if apps_only and role.covers(Role.ADMIN):
        raise Invalid("An owner or admin could undo appsOnly. Set it to false, or choose a lower role.")
    columns: dict[str, Any] = {"role": role, "status": status, "apps_only": apps_only}
    if "assign" in asked.model_fields_set:
        listed = asked.assign if isinstance(asked.assign, list) else None
        await groups.require_agents(tx, caller, listed or ())
        columns |= {"assigns_all": asked.assign == EVERY_AGENT, "assigns": listed}
    await tx.execute(update(Member).where(here, Member.user_id == user_id).values(columns))
    if asked.name:
        await tx.execute(update(User).where(User.id == user_id).values(display_name=asked.name))
    if status is MemberStatus.REMOVED:
        await groups.forget(tx, caller, Group.member_ids, user_id)
    tx.hint(groups.access_hint(caller.workspace_id))


async def remove(tx: Transaction, caller: Caller, user_id: UUID) -> None:
    await change(tx, caller, user_id, Change(status=MemberStatus.REMOVED))
    for table in (Member, ApiKey):
        own = delete(table).where(table.user_id == user_id, table.workspace_id == caller.workspace_id)
        await tx.execute(own)
