"""Carries messages to an agent at work. One counts as delivered only when the agent has echoed it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from uuid import UUID

from optio.db import feed, runs
from optio.db.database import Database, Unavailable
from optio.domain.agents import Report
from optio.kit.background import meanwhile
from optio.sandboxes.base import RunnerUnreachable
from optio.services.execution.desk import Desk
from optio.services.execution.follower import AGENT_STEP
from optio.services.runs import messages

_RECHECK_S = 30

Encode = Callable[[str, UUID | None], str]
Heed = Callable[[Report], Awaitable[None]]


class Courier:
    def __init__(self, db: Database, desk: Desk, encode: Encode) -> None:
        self._db, self._desk, self._encode = db, desk, encode
        self._heard: set[UUID] = set()
        self._has_hung_up = False

    @asynccontextmanager
    async def attending(self) -> AsyncIterator[Heed]:
        with meanwhile(self._carry()):
            await self._heed(self._desk.turn.report)  # a worker may have died before it did
            yield self._heed

    async def _carry(self) -> None:
        desk = self._desk
        with self._db.feed.listen(feed.about("messages", desk.run.id)) as listener:
            may_have_mail = desk.run.last_message_at is not None
            while True:
                with suppress(Unavailable, RunnerUnreachable):  # then it waits for the next try, or turn
                    waiting = await messages.waiting(self._db, desk.run) if may_have_mail else []
                    for message in waiting:
                        line = self._encode(messages.text_of(message), message.id)
                        await desk.runner.tell(desk.turn.id, AGENT_STEP, str(message.id), line)
                await listener.wait(_RECHECK_S)
                may_have_mail = True

    async def _heed(self, report: Report) -> None:
        desk = self._desk
        for message_id in set(report.heard) - self._heard:
            async with self._db.transaction() as tx:
                run = await runs.get(tx, desk.run.id, lock=True)
                await messages.mark_delivered(tx, run, message_id, desk.turn.id)
            self._heard.add(message_id)
        if (report.succeeded or report.error) and not self._has_hung_up:
            await desk.runner.tell(desk.turn.id, AGENT_STEP, "end", "")
            self._has_hung_up = True
