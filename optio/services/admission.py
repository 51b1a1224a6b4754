"""Admits the best queued runs that fit every limit, and reserves each a place in a sandbox."""

from datetime import UTC, datetime

from sqlalchemy import bindparam, func, insert, select

from optio.db import feed, queue, runs
from optio.db.database import Database, Lock, Transaction
from optio.db.tables import Run, Turn
from optio.domain.runs import Kind, Move, State
from optio.services import definitions, placement, plans
from optio.services.secrets import Reach
from optio.settings import Settings

_LAST_LOG_SEQ = select(func.coalesce(func.max(Turn.log_seq), 0)).where(Turn.run_id == bindparam("of_run"))
_NEW_TURN = insert(Turn).values(log_seq=_LAST_LOG_SEQ.scalar_subquery())


def global_limits(settings: Settings) -> dict[Kind, int]:
    return {Kind.REPO_TASK: settings.max_concurrent, Kind.STANDALONE_RUN: settings.max_workflow_concurrent}


class Admission:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._limits = db, global_limits(settings)

    async def admit(self) -> float | None:
        """Returns the seconds until a delayed retry falls due."""
        began = datetime.now(UTC)
        async with self._db.transaction() as tx:
            await tx.lock(Lock.ADMISSION)
            for run in await queue.fitting(tx, self._limits):
                await _begin_turn(tx, run)
        async with self._db.autocommit() as tx:
            due = await queue.next_due(tx, began)
        return (due - datetime.now(UTC)).total_seconds() if due else None


async def _begin_turn(tx: Transaction, run: Run) -> None:
    if not (plan := await plans.of_run(tx, run)):
        await runs.transition(tx, run, definitions.PAUSED)
        tx.hint(feed.QUEUE)
        return
    sandbox_id = await placement.reserve(tx, run.lane, await plans.shape(tx, plan, Reach.of(run)), plan)
    turn = {
        "run_id": run.id,
        "attempt": run.attempt,
        "kind": run.kind,
        "lane": run.lane,
        "recipe": plan.recipe,
    }
    await tx.execute(_NEW_TURN, turn | {"of_run": run.id, "sandbox_id": sandbox_id})
    move = Move(State.PROVISIONING, "worker_pickup")
    await runs.transition(tx, run, move, sandbox_id=sandbox_id, agent_type=plan.recipe.agent_type)
