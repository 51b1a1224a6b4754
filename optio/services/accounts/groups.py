"""Groups, and the rights that follow from them."""

from collections.abc import Collection
from itertools import starmap
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, Field
from sqlalchemy import any_, bindparam, delete, func, insert, select, update
from sqlalchemy.orm import InstrumentedAttribute

from optio.db import feed
from optio.db.database import Queries, Transaction
from optio.db.tables import Agent, App, Group, Member
from optio.domain.access import Caller, Level, MemberStatus
from optio.domain.errors import Invalid, NotFound
from optio.domain.rights import Circle, Rights
from optio.domain.values import AnyCase, Name, Record, patched

Ids = Annotated[list[UUID], Field(max_length=10_000), AfterValidator(lambda ids: list(dict.fromkeys(ids)))]

_CIRCLES = select(
    bindparam("user_id") == any_(Group.member_ids), Group.level, Group.agent_ids, Group.app_ids
).where(Group.workspace_id == bindparam("workspace_id"))


class NewGroup(Record):
    name: Name
    level: Annotated[Literal[Level.READ, Level.WRITE, Level.SCHEMA], AnyCase] | None = None
    member_ids: Ids = Field(default_factory=list)
    agent_ids: Ids = Field(default_factory=list)
    app_ids: Ids = Field(default_factory=list)


async def rights_of(db: Queries, caller: Caller) -> Rights:
    if caller.is_agent:
        return Rights(caller)
    found = await db.execute(_CIRCLES, {"user_id": caller.user_id, "workspace_id": caller.workspace_id})
    return Rights(caller, list(starmap(Circle, found)))


def access_hint(workspace_id: UUID) -> str:
    """Someone there may have lost a right."""
    return feed.about("access", workspace_id)


async def listing(db: Queries, caller: Caller) -> list[Group]:
    return await db.all(select(Group).where(Group.workspace_id == caller.workspace_id).order_by(Group.name))


async def create(tx: Transaction, caller: Caller, new: NewGroup) -> Group:
    await _check(tx, caller, new)
    return await tx.one(insert(Group).returning(Group), workspace_id=caller.workspace_id, **vars(new))


async def change(tx: Transaction, caller: Caller, group_id: UUID, patch: dict[str, Any]) -> Group:
    new = patched(NewGroup.model_validate(await _locked(tx, caller, group_id)), patch)
    await _check(tx, caller, new)
    return await tx.one(update(Group).where(Group.id == group_id).values(vars(new)).returning(Group))


async def remove(tx: Transaction, caller: Caller, group_id: UUID) -> None:
    await _locked(tx, caller, group_id)
    await tx.execute(delete(Group).where(Group.id == group_id))
    tx.hint(access_hint(caller.workspace_id))


async def forget(
    tx: Transaction, caller: Caller, column: InstrumentedAttribute[list[UUID]], listed_id: UUID
) -> None:
    holders = update(Group).where(Group.workspace_id == caller.workspace_id, any_(column) == listed_id)
    await tx.execute(holders.values({column: func.array_remove(column, listed_id)}))
    tx.hint(access_hint(caller.workspace_id))


async def require_agents(tx: Transaction, caller: Caller, ids: Collection[UUID]) -> None:
    await _require(tx, "agent", ids, Agent.id, Agent.workspace_id == caller.workspace_id)


async def _locked(tx: Transaction, caller: Caller, group_id: UUID) -> Group:
    own = select(Group).where(Group.id == group_id, Group.workspace_id == caller.workspace_id)
    if not (group := await tx.first(own.with_for_update())):
        raise NotFound("There is no group with that id.")
    return group


async def _check(tx: Transaction, caller: Caller, new: NewGroup) -> None:
    is_member = (Member.workspace_id == caller.workspace_id) & (Member.status != MemberStatus.REMOVED)
    await _require(tx, "member", new.member_ids, Member.user_id, is_member)
    await require_agents(tx, caller, new.agent_ids)
    await _require(tx, "app", new.app_ids, App.id, App.workspace_id == caller.workspace_id)
    tx.hint(access_hint(caller.workspace_id))


async def _require(tx: Transaction, noun: str, ids: Collection[UUID], column: Any, is_own: Any) -> None:
    found = await tx.values(select(column).where(is_own, column.in_(ids))) if ids else ()
    for unknown in set(ids) - set(found):
        raise Invalid(f"There is no {noun} with the id {unknown}.")
