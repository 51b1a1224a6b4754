"""Live views: a run's log and events, and a workspace's events."""

import sys
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace
from uuid import UUID

from optio.db import events, feed, logs, runs
from optio.db.database import Database, Queries
from optio.db.tables import Event, Log, Run
from optio.domain.access import Caller, Role
from optio.domain.runs import Kind

REPLAYED_ENTRIES = 50
REPLAYED_EVENTS = 20
_PAGE = 500
_RECHECK_S = 30


async def require_reader(db: Queries, caller: Caller, run_id: UUID) -> None:
    """A member who may use only apps may still follow an app task."""
    run = await runs.find(db, run_id) if caller.apps_only else None
    (replace(caller, apps_only=False) if run and run.kind is Kind.APP_TASK else caller).require(Role.VIEWER)


async def of_run(
    db: Database, run_id: UUID, after: int | None
) -> AsyncGenerator[tuple[Log | Event | Run, bool]]:
    """Each item with whether it is replayed: the log so far, the run as it stands, then whatever happens."""
    entries = logs.Selection(run_id)
    log_hint, event_hint = feed.about("log", run_id), feed.about("events", run_id)
    with db.feed.listen(log_hint, event_hint) as listener:
        async with db.transaction() as tx:
            run = await runs.get(tx, run_id, lock=True)  # so that it agrees with its events
            event_seq = max((event.seq for event in await events.of_run(tx, run_id)), default=0)
            if after is None:
                last = await logs.last(tx, run_id)
                after = last.seq - REPLAYED_ENTRIES if last else 0
        async for page in log_pages(db, entries, after):
            for entry in page:
                yield entry, True
            after = page[-1].seq
        yield run, True
        while True:
            news: list[Event] = []
            # Events are read first, so that every line that came before one is there to be sent before it.
            if await listener.wait(_RECHECK_S) != {log_hint}:
                news = list(await db.read_together(events.of_run, run_id, event_seq))
                event_seq = news[-1].seq if news else event_seq
            async for page in log_pages(db, entries, after):
                for entry in page:
                    while news and news[0].created_at <= entry.timestamp:
                        yield news.pop(0), False
                    yield entry, False
                after = page[-1].seq
            for event in news:
                yield event, False


async def log_pages(
    db: Database, entries: logs.Selection, after: int = 0, offset: int = 0, limit: int = sys.maxsize
) -> AsyncIterator[list[Log]]:
    """Page by page, so that a slow reader holds neither memory nor a connection."""
    has_more = True
    while has_more and limit > 0:
        page, has_more = await db.read_together(logs.page, entries, after, offset, min(limit, _PAGE))
        if page:
            yield page
            after, offset, limit = page[-1].seq, 0, limit - len(page)


async def of_workspace(db: Database, workspace_id: UUID) -> AsyncGenerator[tuple[Event, bool]]:
    with db.feed.listen(feed.about("events", workspace_id)) as listener:
        position = await events.position(db)
        latest = await events.latest_moves(db, workspace_id, REPLAYED_EVENTS, position)
        for event in latest:
            yield event, True
        while True:
            await listener.wait(_RECHECK_S)
            start, position = position, await db.read_together(events.position)
            for event in await db.read_together(events.between, workspace_id, start, position):
                yield event, False
