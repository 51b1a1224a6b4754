"""Keeps Temporal's schedules in line with the triggers: one for each active schedule, and no others."""

from uuid import UUID

from sqlalchemy import delete, func, select

from optio.db import outbox, triggers
from optio.db.database import Database
from optio.db.tables import OutboxRow, Trigger
from optio.domain.triggers import Schedule
from optio.services.automation.firing import for_each_trigger
from optio.temporal.schedules import Schedules

_RETRY_S = 5
_OF_A_SCHEDULE = OutboxRow.attempt.is_(None)


class Alarms:
    def __init__(self, db: Database, schedules: Schedules) -> None:
        self._db, self._schedules = db, schedules

    async def send_outbox(self) -> float | None:
        unsent = await self._db.values(select(OutboxRow.record_id).where(_OF_A_SCHEDULE).distinct())
        return None if await for_each_trigger(unsent, self._match) else _RETRY_S

    async def reconcile(self) -> None:
        """Undo what was lost, changed or left over in Temporal."""
        found = await self._schedules.trigger_ids()
        async with self._db.transaction() as tx:
            for trigger_id in found.union(await triggers.ids(tx, Trigger.next_tick.is_not(None))):
                await outbox.add_schedule(tx, trigger_id)

    async def _match(self, trigger_id: UUID) -> None:
        async with self._db.transaction() as tx:
            # Workers take turns, or a slow one could write an older setting over a newer.
            await tx.execute(select(func.pg_advisory_xact_lock(trigger_id.int >> 65)))
            await tx.execute(delete(OutboxRow).where(OutboxRow.record_id == trigger_id, _OF_A_SCHEDULE))
            trigger = await triggers.find(tx, trigger_id)
            if trigger and trigger.active_since and isinstance(trigger.settings, Schedule):
                await self._schedules.ensure(trigger_id, trigger.settings.config)
            else:
                await self._schedules.delete(trigger_id)
