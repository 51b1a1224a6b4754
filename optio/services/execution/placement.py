"""Finding a place in a sandbox. The caller holds the admission lock."""

from uuid import UUID

from sqlalchemy import bindparam, func, insert, select, update

from optio.db import feed
from optio.db.database import Transaction
from optio.db.tables import Sandbox, Turn
from optio.db.turns import IS_LIVE
from optio.domain.sandboxes import DEFAULT_SPEC, SandboxSpec
from optio.services.execution.plans import Plan

IS_SPARE = Sandbox.lane.is_(None) & ~Sandbox.retired

_LOAD = select(func.count()).where(Turn.sandbox_id == Sandbox.id, IS_LIVE).scalar_subquery()
_ALIKE = (
    select(Sandbox.id)
    .where(Sandbox.lane == bindparam("lane"), Sandbox.shape == bindparam("shape"), ~Sandbox.retired)
    .order_by(_LOAD, Sandbox.used_at.desc())
)
_WITH_ROOM = _ALIKE.where(bindparam("capacity") > _LOAD).limit(1)


async def reserve(tx: Transaction, lane: str, shape: str, plan: Plan) -> UUID:
    with_room = await tx.value(_WITH_ROOM, lane=lane, shape=shape, capacity=plan.agents_per_sandbox)
    return with_room or await _add(tx, lane, shape, plan.sandbox)


async def keep_warm(tx: Transaction, lane: str, shape: str, plan: Plan, count: int) -> list[UUID]:
    warm = await tx.values(_ALIKE.limit(count), lane=lane, shape=shape)
    return warm + [await _add(tx, lane, shape, plan.sandbox) for _ in range(count - len(warm))]


async def _add(tx: Transaction, lane: str, shape: str, spec: SandboxSpec) -> UUID:
    tx.hint(feed.SANDBOXES)
    if spec == DEFAULT_SPEC:
        spare = select(Sandbox.id).where(IS_SPARE).limit(1).scalar_subquery()
        claim = update(Sandbox).where(Sandbox.id == spare).values(lane=lane, shape=shape, used_at=func.now())
        if claimed := await tx.value(claim.returning(Sandbox.id)):
            return claimed
    return (await tx.one(insert(Sandbox).returning(Sandbox), lane=lane, shape=shape, spec=spec)).id
