"""Follows a turn's spools into the log: each line once and in order, whichever workers take part."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from datetime import UTC, datetime

from optio.db import events, feed, logs, runs, turns
from optio.db.database import Database
from optio.domain.agents import LogEntry, LogType, Report
from optio.domain.errors import Curable, OptioError
from optio.domain.lines import Lines
from optio.domain.runs import State
from optio.domain.text import cut, first_line
from optio.domain.turns import incurable
from optio.domain.values import instant
from optio.sandboxes.base import Exit, Output, TurnStopped
from optio.sandboxes.runner.wire import CHUNK
from optio.services.execution.desk import Desk
from optio.services.execution.pace import Pace

AGENT_STEP = "agent"
MAX_ENTRIES = 2_000_000
MAX_TEXT = 100_000
MAX_TOOL_TEXT = 300
MAX_DETAIL = 10_000
_ACTIVITY_PRECISION_S = 5
_WORTH_TELLING_S = 1
_FULL_BATCH_BYTES = 64 << 10
_downloads: set[asyncio.Task[str]] = set()  # the event loop keeps only weak references


class Overtaken(Curable):
    """Another worker has stored more of the spool than this one knows of."""


class Follower:
    def __init__(
        self, db: Database, desk: Desk, pace: Pace, stall_after_s: float, give_up_after_s: float
    ) -> None:
        self._db, self._desk, self._pace, self._stall_after_s = db, desk, pace, stall_after_s
        self._give_up_after_s = max(give_up_after_s, stall_after_s)
        self._entries, self._stored_to = 0, desk.turn.spool_offset
        self._unstored: list[LogEntry] = []
        self._storing: asyncio.Task[None] | None = None
        self._noted_activity_at = time.monotonic()
        self._is_stalled = desk.run.activity_substate == "stalled"
        self.report = desk.turn.report.model_copy(deep=True)

    async def note(self, text: str) -> None:
        """A line of Optio's own: a step of no length, so that it too is stored once."""
        if (text := cut(self._desk.redact(text), 1000)) not in self.report.steps:
            self.report.steps[text] = self._stored_to
            self._unstored.append(LogEntry(LogType.SYSTEM, text))
            await self._begin_storing(self._stored_to)
            await self._stored()

    async def download(self, what: str, fetching: Coroutine[None, None, str]) -> str:
        """Wait for it, and say so if that takes a while. It outlasts a stop, as others may share it."""
        _downloads.add(fetch := asyncio.create_task(fetching))
        fetch.add_done_callback(_downloads.discard)
        while not (await asyncio.wait([fetch], timeout=_WORTH_TELLING_S))[0]:
            await self._heed_stop()
            await self.note(f"Waiting for a download: {what}")
        return fetch.result()

    async def pause(self, why: str, seconds: float) -> None:
        with self._db.feed.listen(feed.about("stop", self._desk.turn.id)) as listener:
            await self._heed_stop()
            await self.note(why)
            await listener.wait(seconds)
        await self._heed_stop()

    async def _heed_stop(self) -> None:
        """Before the agent has started. After that, the runner ends it."""
        turn = await turns.find(self._db, self._desk.turn.id)
        if not turn or (turn.stopped and not turn.started_at):
            raise TurnStopped

    async def follow(
        self,
        step: str,
        read: Callable[[str, Report], Iterable[LogEntry]],
        heed: Callable[[Report], Awaitable[None]] | None = None,
    ) -> Exit:
        lines, start = Lines(self._stored_to), self.report.steps.setdefault(step, self._stored_to)
        while True:
            output = await self._read(step, lines.read_to - start)
            for span, batch in lines.feed(output.data, is_last=output.exit is not None):
                entries = (entry for line in batch for entry in read(line, self.report))
                self._unstored += map(self._fit, entries)
                if not self.report.unfinished:  # or a worker that took over would see half a text
                    await self._begin_storing(span.stop)
            if len(output.data) < CHUNK or output.exit:  # or more is parsed while the database takes this
                await self._stored()
            if heed:
                await heed(self.report)
            if output.exit:
                if self.report.unfinished:
                    self._unstored.append(self._fit(LogEntry(LogType.TEXT, self.report.unfinished)))
                    await self._begin_storing(lines.read_to)
                    await self._stored()
                return output.exit
            await self._note_activity()
            if len(output.data) < _FULL_BATCH_BYTES:
                await self._pace.wait()

    async def _read(self, step: str, offset: int) -> Output:
        while True:
            try:
                async with asyncio.timeout(self._stall_after_s):
                    output = await self._desk.runner.read(self._desk.turn.id, step, offset)
                if not output:
                    raise TurnStopped
                return output
            except TimeoutError:
                await self._stored()
                await self._note_silence()
            except OptioError:
                await self._stored()  # a turn that has been closed takes no more lines
                raise

    async def _begin_storing(self, read_to: int) -> None:
        await self._stored()
        span, entries = range(self._stored_to, read_to), self._unstored
        self._stored_to, self._unstored = read_to, []
        self._redact(self.report)
        self._storing = asyncio.create_task(self._store(span, entries, self.report.model_copy(deep=True)))

    async def _stored(self) -> None:
        if self._storing:
            await self._storing

    async def _store(self, span: range, entries: list[LogEntry], report: Report) -> None:
        if not await logs.append(self._db, self._desk.turn, span, entries[: self._room()], report):
            raise Overtaken("Another worker is following this turn.")
        self._entries += len(entries)
        if report.fatal:
            await turns.stop(self._db, self._desk.turn.id, incurable(report.fatal))
        if not self._room():
            await turns.stop(
                self._db, self._desk.turn.id, incurable(f"The agent printed over {MAX_ENTRIES:,} lines.")
            )

    def _room(self) -> int:
        return max(0, MAX_ENTRIES - self._entries)

    def _fit(self, entry: LogEntry) -> LogEntry:
        text = self._desk.redact(entry.content)
        if entry.type is LogType.TOOL_USE:
            entry.content = first_line(text, MAX_TOOL_TEXT)
        else:
            entry.content = cut(text, MAX_TOOL_TEXT if entry.type is LogType.TOOL_RESULT else MAX_TEXT)
        entry.metadata = entry.metadata and self._desk.redact.within(entry.metadata, MAX_DETAIL)
        return entry

    def _redact(self, report: Report) -> None:
        for name in ("conversation", "answer", "error", "fatal"):
            setattr(report, name, self._desk.redact.within(getattr(report, name), MAX_TEXT))

    async def _note_activity(self) -> None:
        silent_s = time.monotonic() - self._noted_activity_at
        if silent_s < min(_ACTIVITY_PRECISION_S, self._stall_after_s / 4) and not self._is_stalled:
            return
        await runs.note_activity(self._db, self._desk.run)
        if self._is_stalled:
            async with self._db.transaction() as tx:
                await runs.amend(tx, self._desk.run, activity_substate="recovered")
                await events.add(tx, self._desk.run, "recovered", silentWasMs=round(silent_s * 1000))
        self._noted_activity_at, self._is_stalled = time.monotonic(), False

    async def _note_silence(self) -> None:
        """The gateway counts as activity a model call that it is holding."""
        async with self._db.transaction() as tx:
            run = await runs.get(tx, self._desk.run.id, lock=True)
            if run.state is not State.RUNNING or not run.last_activity_at:
                return
            silent_s = (datetime.now(UTC) - run.last_activity_at).total_seconds()
            if silent_s >= self._give_up_after_s:
                message = (
                    f"The agent was stopped after {silent_s:.0f} s of silence. Resume the task to go on."
                )
                await turns.stop(tx, self._desk.turn.id, incurable(message))
            if self._is_stalled or silent_s < self._stall_after_s:
                return
            self._is_stalled, last = True, await logs.last(tx, run.id)
            await runs.amend(tx, run, activity_substate="stalled")
            await events.add(
                tx,
                run,
                "stalled",
                lastActivityAt=instant(run.last_activity_at),
                silentForMs=round(silent_s * 1000),
                lastLogSummary=last and cut(last.content, 120),
            )
