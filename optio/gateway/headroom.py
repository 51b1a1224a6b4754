"""A call is charged when it ends, so a turn has only as many under way as its budget is likely to cover."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from decimal import Decimal

from optio.services.execution.passes import Pass


class Headroom:
    """Of one turn, in one worker."""

    def __init__(self) -> None:
        self.calls_ended = 0
        self._reserved = Decimal(0)
        self._queue, self._one_ended = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def reserving(
        self, amount: Decimal, holder: Pass, calls_ended: int, admit_again: Callable[[], Awaitable[Pass]]
    ) -> AsyncIterator[None]:
        """`holder` knows the cost of the first `calls_ended` calls."""
        async with self._queue:
            while calls_ended != self.calls_ended or self._is_used_up(holder):
                if calls_ended == self.calls_ended:
                    self._one_ended.clear()
                    await self._one_ended.wait()
                calls_ended = self.calls_ended
                holder = await admit_again()
            self._reserved += amount
        try:
            yield
        finally:
            self._reserved -= amount
            self.calls_ended += 1
            self._one_ended.set()

    def _is_used_up(self, holder: Pass) -> bool:
        budget, spent = holder.run.budget_usd, holder.run.cost_usd or 0
        return bool(self._reserved and budget and spent + self._reserved >= budget)
