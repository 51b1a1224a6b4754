"""Rows that say "make Temporal match this record", written in the transaction that changed the record."""

from uuid import UUID

from sqlalchemy import insert, select

from optio.db import feed
from optio.db.database import Transaction
from optio.db.tables import OutboxRow, Run
from optio.domain.pulls import PullState

SCHEDULES = "schedules"
"""The hint that a schedule has a row."""

_INSERT = insert(OutboxRow)


async def add(tx: Transaction, record_id: UUID, attempt: int) -> None:
    await tx.execute(_INSERT, {"record_id": record_id, "attempt": attempt})
    tx.hint(feed.OUTBOX)


async def add_if_watching(tx: Transaction, run_id: UUID) -> None:
    """Have a run look at its pull request, if that is open."""
    watching = select(Run.id, Run.attempt).where(Run.id == run_id, Run.pr_state == PullState.OPEN)
    await tx.execute(_INSERT.from_select(["record_id", "attempt"], watching))
    tx.hint(feed.OUTBOX)


async def add_schedule(tx: Transaction, trigger_id: UUID) -> None:
    await tx.execute(_INSERT, {"record_id": trigger_id})
    tx.hint(SCHEDULES)
