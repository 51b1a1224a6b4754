"""Rows that say "make Temporal match this record", written in the transaction that changed the record."""

from uuid import UUID

from sqlalchemy import insert

from optio.db import feed
from optio.db.database import Transaction
from optio.db.tables import OutboxRow

SCHEDULES = "schedules"
"""The hint that a schedule has a row."""

_INSERT = insert(OutboxRow)


async def add(tx: Transaction, record_id: UUID, attempt: int) -> None:
    await tx.execute(_INSERT, {"record_id": record_id, "attempt": attempt})
    tx.hint(feed.OUTBOX)


async def add_schedule(tx: Transaction, trigger_id: UUID) -> None:
    await tx.execute(_INSERT, {"record_id": trigger_id})
    tx.hint(SCHEDULES)
