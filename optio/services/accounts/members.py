"""Workspaces, and the people in them."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import Row, delete, insert, select, update

from optio.db.database import Transaction
from optio.db.tables import ApiKey, Install, Member, User, Workspace
from optio.domain.access import Caller, Role
from optio.domain.errors import Conflict, NotFound

_PEOPLE = select(User.id, User.display_name, User.email, Member.role, Member.created_at).join(Member)


async def add_user(tx: Transaction, display_name: str, email: str | None) -> User:
    return await tx.one(insert(User).returning(User), display_name=display_name, email=email)


async def add_workspace(tx: Transaction, owner_id: UUID, name: str) -> Workspace:
    workspace = await tx.one(insert(Workspace).returning(Workspace), name=name)
    await tx.execute(insert(Member).values(user_id=owner_id, workspace_id=workspace.id, role=Role.OWNER))
    return workspace


async def workspaces(tx: Transaction, caller: Caller) -> list[Workspace]:
    own = select(Workspace).join(Member).where(Member.user_id == caller.user_id)
    return await tx.all(own.order_by(Workspace.created_at))


async def add(tx: Transaction, caller: Caller, display_name: str, email: str | None, role: Role) -> Caller:
    caller.require(role, f"Adding an {role}")
    user = await add_user(tx, display_name, email)
    await tx.execute(insert(Member).values(user_id=user.id, workspace_id=caller.workspace_id, role=role))
    return Caller(user.id, caller.workspace_id, role)


async def listing(tx: Transaction, caller: Caller) -> Sequence[Row[*tuple[Any, ...]]]:
    people = _PEOPLE.where(Member.workspace_id == caller.workspace_id).order_by(Member.created_at)
    return (await tx.execute(people)).all()


async def get(tx: Transaction, caller: Caller, user_id: UUID) -> Row[*tuple[Any, ...]]:
    found = await tx.execute(_PEOPLE.where(Member.workspace_id == caller.workspace_id, User.id == user_id))
    if not (person := found.first()):
        raise NotFound("There is no member with that id.")
    return person


async def users(tx: Transaction, ids: set[UUID | None]) -> dict[UUID | None, User]:
    return {user.id: user for user in await tx.all(select(User).where(User.id.in_(ids - {None})))}


async def set_role(tx: Transaction, caller: Caller, user_id: UUID, role: Role | None) -> None:
    """With no role, the member is removed and their keys for this workspace are revoked."""
    here = Member.workspace_id == caller.workspace_id
    owners = await tx.all(select(Member).where(here, Member.role == Role.OWNER).with_for_update())
    if Role.OWNER in (role, (await get(tx, caller, user_id)).role):
        caller.require(Role.OWNER, "Changing an owner")
    if role is not Role.OWNER and [owner.user_id for owner in owners] == [user_id]:
        raise Conflict("A workspace needs an owner. Make someone else one first.")
    if role is not Role.OWNER and await _is_first_owner(tx, user_id):
        raise Conflict("The first owner, who holds OPTIO_ADMIN_TOKEN, always stays an owner.")
    if role:
        await tx.execute(update(Member).where(here, Member.user_id == user_id).values(role=role))
    else:
        await tx.execute(delete(Member).where(here, Member.user_id == user_id))
        await tx.execute(
            delete(ApiKey).where(ApiKey.user_id == user_id, ApiKey.workspace_id == caller.workspace_id)
        )


async def _is_first_owner(tx: Transaction, user_id: UUID) -> bool:
    return await tx.value(select(Install.owner_id)) == user_id
