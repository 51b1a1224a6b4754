"""Admits the best queued runs that fit every limit, and reserves each a place in a sandbox."""

import hashlib
from datetime import UTC, datetime
from uuid import UUID

from sqlalchemy import bindparam, func, insert, select, update

from optio.db import feed, queue, runs
from optio.db.database import Database, Lock, Transaction
from optio.db.tables import Run, Sandbox, Turn
from optio.db.turns import IS_LIVE
from optio.domain.agents import Recipe
from optio.domain.repos import repo_recipe
from optio.domain.runs import Kind, Move, State
from optio.services import repos, secrets
from optio.settings import Settings

_LOAD = select(func.count()).where(Turn.sandbox_id == Sandbox.id, IS_LIVE).scalar_subquery()
_WITH_ROOM = (
    select(Sandbox.id)
    .where(Sandbox.lane == bindparam("lane"), Sandbox.shape == bindparam("shape"), ~Sandbox.retired)
    .where(bindparam("capacity") > _LOAD)
    .order_by(_LOAD, Sandbox.used_at.desc())
    .limit(1)
)
_SPARE = select(Sandbox.id).where(Sandbox.lane.is_(None), ~Sandbox.retired).limit(1).scalar_subquery()
_LAST_LOG_SEQ = select(func.coalesce(func.max(Turn.log_seq), 0)).where(Turn.run_id == bindparam("of_run"))
_NEW_TURN = insert(Turn).values(log_seq=_LAST_LOG_SEQ.scalar_subquery())


class Admission:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._limits = {Kind.REPO_TASK: settings.max_concurrent}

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
    settings = await repos.settings_of(tx, run)
    recipe = repo_recipe(run.agent_type, settings, run.options)
    sandbox_id = await _reserve(tx, run.lane, await _shape(tx, run, recipe), settings.max_agents_per_pod)
    turn = {"run_id": run.id, "attempt": run.attempt, "kind": run.kind, "lane": run.lane, "recipe": recipe}
    await tx.execute(_NEW_TURN, turn | {"of_run": run.id, "sandbox_id": sandbox_id})
    await runs.transition(tx, run, Move(State.PROVISIONING, "worker_pickup"), sandbox_id=sandbox_id)


async def _shape(tx: Transaction, run: Run, recipe: Recipe) -> str:
    """Runs in one sandbox can read each other's environment, so they must hold the same secrets."""
    held = await secrets.resolve(tx, secrets.Reach.of(run), recipe.secrets)
    return hashlib.sha256(repr(sorted(secret.id for secret in held.values())).encode()).hexdigest()[:24]


async def _reserve(tx: Transaction, lane: str, shape: str, capacity: int) -> UUID:
    if sandbox_id := await tx.value(_WITH_ROOM, lane=lane, shape=shape, capacity=capacity):
        return sandbox_id
    tx.hint(feed.SANDBOXES)
    claim = update(Sandbox).where(Sandbox.id == _SPARE).values(lane=lane, shape=shape).returning(Sandbox)
    sandbox = await tx.first(claim) or await tx.one(
        insert(Sandbox).returning(Sandbox), lane=lane, shape=shape
    )
    return sandbox.id
