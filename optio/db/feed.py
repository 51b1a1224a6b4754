"""The change feed. A hint names what changed, and whoever listens reads the records again."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from uuid import UUID, uuid4

import psycopg

from optio.db.pool import connect

log = logging.getLogger(__name__)

QUEUE = "queue"
OUTBOX = "outbox"
STOPS = "stops"
SANDBOXES = "sandboxes"
DEPENDENCIES = "dependencies"

_HINTS_PER_NOTIFICATION = 100  # a payload holds under 8,000 bytes
_NOTIFY_GAP_S = 0.005


def about(topic: str, record_id: UUID) -> str:
    return f"{topic}:{record_id}"


class Listener:
    def __init__(self) -> None:
        self._heard: set[str] = set()
        self._woken = asyncio.Event()

    def hear(self, hint: str) -> None:
        self._heard.add(hint)
        self._woken.set()

    async def wait(self, seconds: float) -> set[str]:
        """The hints since the last call. Empty if none came in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self._woken.clear()
        heard, self._heard = self._heard, set()
        return heard


class Feed:
    """Hints reach this process at once, and others by NOTIFY.

    They are sent after the commit, because a NOTIFY inside one makes all commits wait in line. A process that
    dies in between loses its hints, so every listener also wakes on a timer.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._origin = uuid4().hex
        self._listeners: dict[str, set[Listener]] = defaultdict(set)
        self._unsent = Listener()

    def publish(self, hints: Iterable[str], *, here_only: bool = False) -> None:
        for hint in hints:
            for listener in self._listeners.get(hint, ()):
                listener.hear(hint)
            if not here_only:
                self._unsent.hear(hint)

    @contextmanager
    def listen(self, *hints: str) -> Iterator[Listener]:
        listener = Listener()
        for hint in hints:
            self._listeners[hint].add(listener)
        try:
            yield listener
        finally:
            for hint in hints:
                self._listeners[hint].discard(listener)
                if not self._listeners[hint]:
                    del self._listeners[hint]

    async def run(self) -> None:
        await asyncio.gather(self._send(), self._receive())

    async def _send(self) -> None:
        while True:
            hints: list[str] = []
            async with self._surviving_outage(), await connect(self._url) as connection:
                while True:
                    hints = list(await self._unsent.wait(3600))
                    for start in range(0, len(hints), _HINTS_PER_NOTIFICATION):
                        payload = " ".join([self._origin, *hints[start : start + _HINTS_PER_NOTIFICATION]])
                        await connection.execute("SELECT pg_notify('optio', %s)", [payload])
                    await asyncio.sleep(_NOTIFY_GAP_S)  # lets a burst gather into one
            for hint in hints:
                self._unsent.hear(hint)

    async def _receive(self) -> None:
        while True:
            async with self._surviving_outage(), await connect(self._url) as connection:
                await connection.execute("LISTEN optio")
                self.publish(list(self._listeners), here_only=True)  # whatever was missed meanwhile
                async for notification in connection.notifies():
                    origin, *hints = notification.payload.split(" ")
                    if origin != self._origin:
                        self.publish(hints, here_only=True)

    @asynccontextmanager
    async def _surviving_outage(self) -> AsyncIterator[None]:
        try:
            yield
        except psycopg.Error as error:
            log.warning("The change feed lost the database, and will reconnect: %s", error)
            await asyncio.sleep(1)
