"""The net for a watch whose hint was lost: one query now and then, however many watches are open."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from uuid import UUID

from optio.db import feed
from optio.db.database import Database, Unavailable
from optio.services.apps import links
from optio.services.apps.links import AppTask


class Net:
    def __init__(self, db: Database, gap_s: float) -> None:
        self._db, self._gap_s = db, gap_s
        self._sent: dict[feed.Listener, Mapping[UUID, AppTask]] = {}

    @contextmanager
    def under(self, listener: feed.Listener, sent: Mapping[UUID, AppTask]) -> Iterator[None]:
        """Wakes the listener if a task is newer than it is in `sent`, which the watch keeps current."""
        if not self._sent:
            self._sweeping = asyncio.create_task(self._sweep_on())
        self._sent[listener] = sent
        try:
            yield
        finally:
            del self._sent[listener]
            if not self._sent:
                self._sweeping.cancel()

    async def _sweep_on(self) -> None:
        while True:
            await asyncio.sleep(self._gap_s)
            with suppress(Unavailable):
                await self._sweep()

    async def _sweep(self) -> None:
        changed_at = await links.last_changes(self._db, {id_ for sent in self._sent.values() for id_ in sent})
        for listener, sent in self._sent.items():
            for task in sent.values():
                if changed_at.get(task.id, task.updated_at) > task.updated_at:
                    listener.hear(feed.about("events", task.id))
