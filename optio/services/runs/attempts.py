"""What a workflow asks about its attempt, and what keeps Temporal in line with the records."""

import asyncio
from typing import Any

from sqlalchemy import bindparam, delete, func, select

from optio.db import runs, turns
from optio.db.database import Database
from optio.db.tables import OutboxRow, Run, Turn
from optio.domain.agents import Purpose
from optio.domain.runs import ENDED, Kind
from optio.domain.workflows import Attempt, Stage
from optio.services.pulls.watch import is_watched
from optio.services.runs import tasks
from optio.temporal.client import Label, Temporal

_BATCH = 50
_ROUNDS = 6
"""Each watch is asked after once in this many rounds, even if Temporal lists it."""
_LABELS = (Run.kind, func.coalesce(Run.repo_url, Run.lane), Run.agent_type)
_UNSENT = (
    select(OutboxRow.id, OutboxRow.record_id, OutboxRow.attempt, *_LABELS)
    .outerjoin(Run, Run.id == OutboxRow.record_id)
    .where(OutboxRow.attempt.is_not(None))
    .order_by(OutboxRow.id)
    .limit(_BATCH)
    .with_for_update(of=OutboxRow, skip_locked=True)
)
_FORGET = delete(OutboxRow).where(OutboxRow.id == func.any(bindparam("ids")))


class Attempts:
    def __init__(self, db: Database, temporal: Temporal) -> None:
        self._db, self._temporal = db, temporal
        self._round = 0

    async def read_stage(self, attempt: Attempt) -> Stage:
        turn = await turns.live_of(self._db, attempt.run_id)
        if turn and turn.attempt == attempt.number:
            return Stage(turn_id=turn.id, is_review=turn.recipe.purpose is Purpose.REVIEW)
        run = await runs.find(self._db, attempt.run_id)
        if run and run.kind is Kind.APP_TASK:
            return Stage(may_continue=run.attempt == attempt.number and run.state not in ENDED)
        return Stage(has_open_pull=run is not None and is_watched(run, attempt.number))

    async def cancel(self, attempt: Attempt) -> None:
        async with self._db.transaction() as tx:
            run = await runs.find(tx, attempt.run_id, lock=True)
            if run and run.attempt == attempt.number and run.state not in ENDED:
                await tasks.cancel(tx, run, None, "temporal_cancel")
            elif run and is_watched(run, attempt.number):
                await runs.amend(tx, run, pr_state=None)  # a failed task has only its watch left to end

    async def send_outbox(self) -> float | None:
        """A row is deleted only once Temporal has taken it. Returns 0 if there may be more."""
        async with self._db.transaction() as tx:
            rows = await tx.execute(_UNSENT)
            results = await asyncio.gather(*map(self._send, rows), return_exceptions=True)
            if taken := [row.id for row, error in zip(rows, results, strict=True) if not error]:
                await tx.execute(_FORGET, {"ids": taken})
        for error in filter(None, results):
            raise error
        return 0 if len(rows) == _BATCH else None

    async def _send(self, row: Any) -> None:
        _, run_id, number, *label = row
        if label[0]:  # or the run has been deleted
            await self._temporal.ensure(Attempt(run_id, number), Label(*label), wake=True)

    async def reconcile(self) -> None:
        """Give every live record its workflow again, should one have been terminated or lost.

        Watches may be thousands, so most are looked up in Temporal's list. That is not trusted for long,
        since it may be kept in another store, and outlive the workflows.
        """
        working = select(Run.id, Turn.attempt, *_LABELS).join(Turn).where(turns.IS_LIVE)
        watched = select(Run.id, Run.attempt, *_LABELS).where(runs.IS_WATCHED)
        at_work, watches = await self._db.execute(working), await self._db.execute(watched)
        listed = await self._temporal.running() if watches else set()
        doubtful = [
            row
            for row in watches
            if row.id.int % _ROUNDS == self._round or Attempt(row.id, row.attempt).workflow_id not in listed
        ]
        for run_id, number, *label in at_work + doubtful:
            await self._temporal.ensure(Attempt(run_id, number), Label(*label), wake=False)
        self._round = (self._round + 1) % _ROUNDS
