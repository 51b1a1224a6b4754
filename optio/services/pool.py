"""Keeps the sandboxes that exist in line with their records."""

import asyncio
from datetime import timedelta
from uuid import UUID

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, select, true, update

from optio.db import feed
from optio.db.database import Database, Lock, Transaction
from optio.db.tables import Sandbox, Turn
from optio.db.turns import IS_LIVE
from optio.sandboxes.base import Runner, Sandboxes, SandboxLost
from optio.settings import Settings

_IS_EMPTY = ~select(Turn.id).where(Turn.sandbox_id == Sandbox.id, IS_LIVE).exists()
_BY_ID = select(Sandbox).where(Sandbox.id == bindparam("id"))


async def has_ready_sandbox(tx: Transaction) -> bool:
    return bool(await tx.value(select(exists().where(Sandbox.ready_at.is_not(None), ~Sandbox.retired))))


class Pool:
    def __init__(self, db: Database, sandboxes: Sandboxes, settings: Settings) -> None:
        self._db, self.sandboxes = db, sandboxes
        self._idle = timedelta(milliseconds=settings.repo_pod_idle_ms)

    async def open(self, sandbox_id: UUID) -> Runner:
        """Make the sandbox if it was never made, and connect to it."""
        async with self._db.autocommit() as tx:
            sandbox = await tx.first(_BY_ID, id=sandbox_id)
        try:
            if sandbox and not sandbox.ready_at and not sandbox.retired:
                await self.sandboxes.create(sandbox_id)
                await self._mark(sandbox_id, ready_at=func.now())
            return await self.sandboxes.connect(sandbox_id)
        except SandboxLost:
            await self._mark(sandbox_id, retired=True)
            raise

    async def reach(self, sandbox_id: UUID) -> Runner | None:
        """Connect to it, if it is alive."""
        try:
            return await self.sandboxes.connect(sandbox_id)
        except SandboxLost:
            return None

    async def _mark(self, sandbox_id: UUID, **changes: object) -> None:
        async with self._db.autocommit() as tx:
            await tx.execute(update(Sandbox).where(Sandbox.id == sandbox_id).values(changes))
            tx.hint(feed.SANDBOXES)

    async def tend(self) -> None:
        await self._remove(Sandbox.lane.is_not(None) & (Sandbox.used_at < func.now() - self._idle))
        is_spare = Sandbox.lane.is_(None) & ~Sandbox.retired
        async with self._db.transaction() as tx:
            await tx.lock(Lock.ADMISSION)
            spare = await tx.first(select(Sandbox).where(is_spare)) or await tx.one(
                insert(Sandbox).returning(Sandbox)
            )
        await self.open(spare.id)

    async def drain(self) -> None:
        """Remove every sandbox in which nobody works."""
        await self._remove(true())

    async def _remove(self, is_unwanted: ColumnElement[bool]) -> None:
        existing = await self.sandboxes.existing()  # first, because a record is always older than its sandbox
        async with self._db.transaction() as tx:
            await tx.lock(Lock.ADMISSION)
            await tx.execute(update(Sandbox).where(is_unwanted, _IS_EMPTY).values(retired=True))
            known = (await tx.execute(select(Sandbox.id, Sandbox.retired & _IS_EMPTY))).all()
        doomed = (existing - {row[0] for row in known}) | {
            sandbox_id for sandbox_id, is_over in known if is_over
        }
        if doomed:
            await asyncio.gather(*map(self.sandboxes.destroy, doomed))
            async with self._db.autocommit() as tx:
                await tx.execute(delete(Sandbox).where(Sandbox.id.in_(doomed)))
