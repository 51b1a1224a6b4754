"""Keeps the sandboxes that exist in line with their records."""

import asyncio
import logging
from datetime import timedelta
from uuid import UUID

from sqlalchemy import (
    ColumnElement,
    bindparam,
    case,
    delete,
    exists,
    func,
    insert,
    select,
    text,
    true,
    update,
)

from optio.agent_types import AGENT_TYPES
from optio.db import feed
from optio.db.database import Database, Lock, Queries, Transaction, Unavailable
from optio.db.tables import Definition, Sandbox, Turn
from optio.db.turns import IS_LIVE
from optio.domain.agents import AgentName
from optio.domain.definitions import Standalone
from optio.domain.errors import Curable, Incurable
from optio.kit.background import Errands
from optio.sandboxes.base import Runner, RunnerUnreachable, Sandboxes, SandboxLost
from optio.services.accounts.secrets import Reach
from optio.services.execution import placement, plans
from optio.settings import Settings

log = logging.getLogger(__name__)

_IS_EMPTY = ~select(Turn.id).where(Turn.sandbox_id == Sandbox.id, IS_LIVE).exists()
_BY_ID = select(Sandbox).where(Sandbox.id == bindparam("id"))


async def has_ready_sandbox(db: Queries) -> bool:
    return bool(await db.value(select(exists().where(Sandbox.ready_at.is_not(None), ~Sandbox.retired))))


class Pool:
    def __init__(self, db: Database, sandboxes: Sandboxes, settings: Settings) -> None:
        self._db, self.sandboxes = db, sandboxes
        self._idle = case(
            (
                Sandbox.lane.in_(select(Definition.lane)),
                timedelta(milliseconds=settings.workflow_pod_idle_ms),
            ),
            else_=timedelta(milliseconds=settings.repo_pod_idle_ms),
        )
        self._pause_s = settings.health_check_interval / 1000
        # Each pod needs a copy of its own. Local sandboxes share one, fetched when it is first used.
        self._spares_cli = (
            AGENT_TYPES[AgentName.CLAUDE_CODE].program if settings.runtime == "kubernetes" else None
        )
        self._warming, self._ending = Errands(), Errands()

    async def open(self, sandbox_id: UUID) -> Runner:
        """Make the sandbox if it was never made, and connect to it. One that fails is given no more turns."""
        try:
            return await self._open(sandbox_id)
        except RunnerUnreachable:
            raise
        except (SandboxLost, Incurable, Curable):
            await self._mark(sandbox_id, retired=True)
            raise

    async def _open(self, sandbox_id: UUID) -> Runner:
        sandbox = await self._db.first(_BY_ID, id=sandbox_id)
        if sandbox and not sandbox.ready_at:
            await self.sandboxes.create(sandbox_id, sandbox.spec)
            await self._mark(sandbox_id, ready_at=func.now())
        return await self.sandboxes.connect(sandbox_id)

    async def reach(self, sandbox_id: UUID) -> Runner | None:
        """Connect to it, if it is alive."""
        try:
            return await self.sandboxes.connect(sandbox_id)
        except SandboxLost:
            return None

    async def discard(self, sandbox_id: UUID) -> None:
        """End a sandbox that no longer answers, with everything in it."""
        await self._mark(sandbox_id, retired=True)
        await self.sandboxes.destroy(sandbox_id)

    async def _mark(self, sandbox_id: UUID, **changes: object) -> None:
        await self._db.execute(update(Sandbox).where(Sandbox.id == sandbox_id).values(changes))
        self._db.hint(feed.SANDBOXES)

    async def tend(self) -> None:
        """Keep a spare and the warm pools ready, and remove what has been idle too long."""
        async with self._db.transaction() as tx:
            await tx.lock(Lock.ADMISSION)
            wanted = await _warm_pools(tx)
            spare = await tx.first(select(Sandbox).where(placement.IS_SPARE))
            wanted.append(spare_id := (spare or await tx.one(insert(Sandbox).returning(Sandbox))).id)
        for sandbox_id in wanted:
            self._warming.start(sandbox_id, self._warm, sandbox_id, sandbox_id == spare_id)
        await self._remove(Sandbox.id.not_in(wanted) & (Sandbox.used_at < func.now() - self._idle))

    async def _warm(self, sandbox_id: UUID, is_spare: bool) -> None:
        try:
            await self._open(sandbox_id)
            if is_spare and self._spares_cli:
                await self.sandboxes.locate(sandbox_id, self._spares_cli)
        except SandboxLost:
            await self._mark(sandbox_id, retired=True)
        except (Curable, Incurable) as error:
            log.warning("A sandbox could not be made ready ahead of time: %s", error)
            await asyncio.sleep(self._pause_s)  # or a wrong image would be tried at every hint

    async def close(self, *, drain: bool) -> None:
        """To drain is to remove every sandbox in which nobody works."""
        await asyncio.gather(self._warming.cancel(), self._ending.cancel())
        try:
            if drain:
                await self._remove(true())
                await self._ending.finish()
        finally:
            await self.sandboxes.close()

    async def _remove(self, is_unwanted: ColumnElement[bool]) -> None:
        existing = await self.sandboxes.existing()  # first, because a record is older than its sandbox
        async with self._db.transaction() as tx:
            await tx.lock(Lock.ADMISSION)
            await tx.execute(update(Sandbox).where(is_unwanted, _IS_EMPTY).values(retired=True))
            known = {sandbox.id for sandbox in await tx.all(select(Sandbox))}
            over = {sandbox.id for sandbox in await tx.all(select(Sandbox).where(Sandbox.retired, _IS_EMPTY))}
        for sandbox_id in (existing - known) | over:
            self._ending.start(sandbox_id, self._end, sandbox_id)

    async def _end(self, sandbox_id: UUID) -> None:
        """Each by itself, since a pod on a lost node stays until someone deletes the node."""
        try:
            await self.sandboxes.destroy(sandbox_id)
            await self._db.execute(delete(Sandbox).where(Sandbox.id == sandbox_id))
        except (Curable, Incurable, Unavailable) as error:
            log.warning("A sandbox could not be removed yet: %s", error)


async def _warm_pools(tx: Transaction) -> list[UUID]:
    warm: list[UUID] = []
    for definition in await tx.all(select(Definition).where(text("settings ? 'warmPoolSize'"))):
        if isinstance(task := definition.settings, Standalone) and task.enabled:
            plan = plans.of_standalone(task)
            shape = await plans.shape(tx, plan, Reach(definition.workspace_id, None, None))
            warm += await placement.keep_warm(tx, definition.lane, shape, plan, task.warm_pool_size)
    return warm
