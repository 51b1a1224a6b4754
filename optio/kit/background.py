"""Work that goes on beside its caller."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

Work = Coroutine[Any, Any, object]


@contextmanager
def meanwhile(work: Work) -> Iterator[None]:
    """It is cancelled when the block ends."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


class Errands:
    """Tasks that nobody waits for, at most one at a time for each key."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[object]] = {}

    def start(self, key: Hashable, work: Callable[..., Work], *arguments: object) -> None:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work(*arguments))
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks.values())

    async def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
