"""Reading and arming triggers, and the record of what became of their firings."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, bindparam, delete, insert, select, update

from optio.db import outbox, tickets
from optio.db.database import Queries, Transaction
from optio.db.tables import Definition, Trigger, TriggerDelivery
from optio.domain.triggers import Receipt, Schedule, TriggerType

KEPT_OF_EACH_OUTCOME = 50
"""Counted apart, so that a flood of refusals does not push out the deliveries that started work."""

_BY_ID = select(Trigger).where(Trigger.id == bindparam("id"))
_LOCKED_DEFINITION = (
    select(Definition)
    .join(Trigger)
    .where(Trigger.id == bindparam("id"))
    .with_for_update(of=Definition, key_share=True)
)
_RECORD = insert(TriggerDelivery)
_TRIM = delete(TriggerDelivery).where(
    TriggerDelivery.id.in_(
        select(TriggerDelivery.id)
        .where(
            TriggerDelivery.trigger_id == bindparam("trigger"), TriggerDelivery.outcome == bindparam("fate")
        )
        .order_by(TriggerDelivery.id.desc())
        .offset(KEPT_OF_EACH_OUTCOME)
    )
)


async def find(db: Queries, trigger_id: UUID) -> Trigger | None:
    return await db.first(_BY_ID, id=trigger_id)


async def lock_active(tx: Transaction, trigger_id: UUID) -> tuple[Definition, Trigger] | None:
    """None if it is paused or gone. The lock makes a definition's firings and changes take turns."""
    definition = await tx.first(_LOCKED_DEFINITION, id=trigger_id)
    trigger = await find(tx, trigger_id)
    return (definition, trigger) if definition and trigger and trigger.active_since else None


async def of_definition(db: Queries, definition_id: UUID) -> list[Trigger]:
    own = select(Trigger).where(Trigger.definition_id == definition_id)
    return await db.all(own.order_by(Trigger.created_at.desc()))


async def ids(db: Queries, *which: ColumnElement[bool]) -> list[UUID]:
    return await db.values(select(Trigger.id).where(*which))


async def amend(tx: Transaction, trigger_id: UUID, **changes: Any) -> Trigger:
    changed = await tx.one(update(Trigger).where(Trigger.id == trigger_id).values(changes).returning(Trigger))
    if changed.type is TriggerType.TICKET:
        tx.hint(tickets.WATCHES)
    return changed


async def rearm(tx: Transaction, definition: Definition, trigger: Trigger) -> Trigger:
    """Count from now, or stop if either is paused. Ticks that were missed or held are forgotten."""
    settings, next_tick = trigger.settings, None
    since = datetime.now(UTC) if settings.enabled and definition.settings.enabled else None
    if isinstance(settings, Schedule):
        await outbox.add_schedule(tx, trigger.id)
        next_tick = settings.config.cron.upcoming(since, 1)[0] if since else None
    return await amend(tx, trigger.id, active_since=since, next_tick=next_tick, held=None)


async def remove(tx: Transaction, which: ColumnElement[bool]) -> None:
    for gone in await tx.execute(delete(Trigger).where(which).returning(Trigger.id, Trigger.type)):
        if gone.type is TriggerType.SCHEDULE:
            await outbox.add_schedule(tx, gone.id)


async def record(tx: Transaction, trigger_id: UUID, receipt: Receipt) -> None:
    await tx.execute(_RECORD, {"trigger_id": trigger_id, "outcome": receipt.outcome, "receipt": receipt})
    await tx.execute(_TRIM, {"trigger": trigger_id, "fate": receipt.outcome})


async def deliveries(db: Queries, trigger_id: UUID) -> list[TriggerDelivery]:
    own = select(TriggerDelivery).where(TriggerDelivery.trigger_id == trigger_id)
    return await db.all(own.order_by(TriggerDelivery.id.desc()))
