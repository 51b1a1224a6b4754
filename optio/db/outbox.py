"""Rows that say "make Temporal match this record", written in the transaction that changed the record."""

from uuid import UUID

from sqlalchemy import insert

from optio.db import feed
from optio.db.database import Transaction
from optio.db.tables import OutboxRow

_INSERT = insert(OutboxRow)


async def add(tx: Transaction, record_id: UUID, attempt: int) -> None:
    await tx.execute(_INSERT, {"record_id": record_id, "attempt": attempt})
    tx.hint(feed.OUTBOX)
