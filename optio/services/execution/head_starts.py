"""A turn's first step begins the moment it is admitted, and Temporal's activity takes it over on arrival.

Steps may be repeated or cut short at any point, so this changes only when the work begins. Whatever goes
wrong before the activity arrives is forgotten: the activity meets it again, and Temporal retries that.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar
from uuid import UUID

T = TypeVar("T")

_PATIENCE_S = 1
"""After this, the activity has gone to another worker or Temporal is down."""


class HeadStarts(Generic[T]):
    def __init__(self, step: Callable[[UUID], Coroutine[Any, Any, T]]) -> None:
        self._step = step
        self._begun: dict[UUID, asyncio.Task[T]] = {}

    def begin(self, turn_id: UUID) -> None:
        task = self._begun[turn_id] = asyncio.create_task(self._step(turn_id))
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        asyncio.get_running_loop().call_later(_PATIENCE_S, self._give_up, turn_id)

    async def take_over(self, turn_id: UUID) -> T:
        begun = self._begun.pop(turn_id, None)
        return await (begun or self._step(turn_id))

    def _give_up(self, turn_id: UUID) -> None:
        if task := self._begun.pop(turn_id, None):
            task.cancel()
