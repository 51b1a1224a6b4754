"""Deletes what has expired, and what is older than the operator wants to keep, a batch at a time."""

import asyncio
import shutil
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import aliased

from optio.db import runs, tallies
from optio.db.database import Database
from optio.db.tables import (
    Answer,
    ApiKey,
    AuditRow,
    DedupeKey,
    Dependency,
    HostDelivery,
    Log,
    Run,
    SavedWork,
    Spend,
)
from optio.domain.pulls import PullState
from optio.domain.runs import State
from optio.kit.locks import locked
from optio.settings import Settings

BATCH = 200
MIRROR_IDLE = timedelta(days=30)

_EXPIRING = [
    (Answer, Answer.created_at, 7),
    (ApiKey, ApiKey.expires_at, 30),
    (DedupeKey, DedupeKey.expires_at, 0),
    (HostDelivery, HostDelivery.received_at, 3),  # as long as GitHub offers to deliver again
]
"""Each table's rows go that many days after that moment."""

_Other = aliased(Run)
_IS_NEEDED = (
    (Run.pr_state.is_not_distinct_from(PullState.OPEN) & (Run.state == State.FAILED))  # still watched
    | select(_Other.id).where(_Other.parent_task_id == Run.id).exists()
    | select(_Other.id).where(_Other.id == Run.parent_task_id, _Other.completed_at.is_(None)).exists()
    | select(Dependency.id)
    .join(_Other, _Other.id == Dependency.run_id)
    .where(Dependency.depends_on_id == Run.id, _Other.completed_at.is_(None))
    .exists()
)


def _older_than(days: float, moment: Any) -> ColumnElement[bool]:
    is_older: ColumnElement[bool] = moment < func.now() - timedelta(days=days)
    return is_older


async def sweep(db: Database, settings: Settings) -> float | None:
    """Returns 0 if there may be more."""
    deleted = 0
    if days := settings.log_retention_days:
        deleted += await _clear_runs(db, days)
    if days := settings.run_retention_days:
        old = select(Run.id).where(_older_than(days, Run.completed_at), ~_IS_NEEDED).limit(BATCH)
        async with db.transaction() as tx:
            doomed = await tx.values(old.with_for_update(skip_locked=True))
            await runs.purge(tx, Run.id.in_(doomed))
        deleted += len(doomed) == BATCH
    if days := settings.ledger_retention_days:
        for ledger in Spend, AuditRow:
            old_rows = select(ledger.id).where(_older_than(days, ledger.created_at)).limit(50 * BATCH)
            gone = await db.execute(delete(ledger).where(ledger.id.in_(old_rows)).returning(ledger.id))
            deleted += len(gone)
    await tallies.sum_up(db)
    for table, moment, days in _EXPIRING:
        await db.execute(delete(table).where(_older_than(days, moment)))
    await _remove_idle_mirrors(settings.data_dir / "git")
    return 0 if deleted else None


async def _clear_runs(db: Database, days: float) -> int:
    """Of their logs and their saved work. The lock keeps a run from being resumed meanwhile."""
    old = select(Run.id).where(_older_than(days, Run.completed_at), Run.cleared_at.is_(None)).limit(BATCH)
    async with db.transaction() as tx:
        cleared = await tx.values(old.with_for_update(key_share=True, skip_locked=True))
        await tx.execute(
            update(Run).where(Run.id.in_(cleared)).values(cleared_at=func.now(), session_id=None)
        )
        for table in Log, SavedWork:
            await tx.execute(delete(table).where(table.run_id.in_(cleared)))
    return len(cleared)


async def _remove_idle_mirrors(folder: Path) -> None:
    """They are only caches. Each fetch takes the lock, and leaves a stamp."""

    def is_idle(mirror: Path) -> bool:
        used = max(path.stat().st_mtime for path in (mirror, *mirror.glob("fetched-*")))
        return time.time() - used > MIRROR_IDLE.total_seconds()

    for mirror in filter(is_idle, folder.glob("*.git")):
        async with locked(mirror.with_suffix(".lock")):
            if is_idle(mirror):
                await asyncio.to_thread(shutil.rmtree, mirror)
