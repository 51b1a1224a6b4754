"""Agents' logs. Entries of a run are numbered without gaps, across its turns."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from sqlalchemy import BigInteger, Text, and_, bindparam, cast, delete, func, select, text, update

from optio.db import feed
from optio.db.database import Queries, Transaction
from optio.db.tables import Log, Turn
from optio.domain.agents import LogEntry, Report
from optio.domain.encoding import to_json

PAGE_BYTES = 1 << 20

# One statement, so that a batch costs one round trip. It need not wait for the disk: if the database crashes,
# the offset is lost together with the entries, and they are read from the spool again.
_APPEND = text("""
    WITH moved AS (
        UPDATE turns SET spool_offset = :end, log_seq = log_seq + :count, report = CAST(:report AS jsonb)
        WHERE id = :turn_id AND spool_offset = :start AND ended_at IS NULL
        RETURNING run_id, log_seq - :count AS seq, log_discarded
    ), stored AS (
        INSERT INTO logs (run_id, seq, log_type, content, details, timestamp)
        SELECT run_id, seq + position, type, content, metadata, statement_timestamp()
        FROM moved, ROWS FROM (
            json_to_recordset(CAST(:entries AS json)) AS (type text, content text, metadata jsonb)
        ) WITH ORDINALITY AS entry (type, content, metadata, position)
        WHERE NOT log_discarded
    )
    SELECT set_config('synchronous_commit', 'off', true) FROM moved
""")


async def append(db: Queries, turn: Turn, span: range, entries: Sequence[LogEntry], report: Report) -> bool:
    """Store what that span of the spool held, outside any transaction. False if it is not the next span."""
    values = {
        "turn_id": turn.id,
        "start": span.start,
        "end": span.stop,
        "count": len(entries),
        "entries": to_json(entries).decode(),
        "report": report.model_dump_json(exclude_defaults=True),
    }
    if was_next := bool(await db.execute(_APPEND, values)):
        db.hint(feed.about("log", turn.run_id))
    return was_next


@dataclass(frozen=True)
class Selection:
    run_id: UUID
    search: str = ""
    log_type: str = ""
    before: int = sys.maxsize


_SEARCH, _LOG_TYPE = bindparam("search", type_=Text), bindparam("log_type", type_=Text)
_IS_SELECTED = and_(
    Log.run_id == bindparam("run_id"),
    Log.seq < bindparam("before"),
    (_SEARCH == "") | (func.strpos(func.lower(Log.content), func.lower(_SEARCH)) > 0),
    (_LOG_TYPE == "") | (Log.log_type == _LOG_TYPE),
)
_SIZE = func.octet_length(Log.content) + func.coalesce(func.octet_length(cast(Log.details, Text)), 0)
_NEXT = (
    select(Log, _SIZE.label("size"))
    .where(_IS_SELECTED, Log.seq > bindparam("after"))
    .order_by(Log.seq)
    .offset(bindparam("offset", type_=BigInteger))
    .limit(bindparam("limit"))
    .subquery()
)
_PLACED = select(
    _NEXT,
    (func.sum(_NEXT.c.size).over(order_by=_NEXT.c.seq) - _NEXT.c.size).label("bytes_before"),
    func.count().over().label("matches"),
).subquery()
_PAGE = select(_PLACED).where(_PLACED.c.bytes_before < PAGE_BYTES).order_by(_PLACED.c.seq)


async def page(db: Queries, chosen: Selection, after: int, offset: int, limit: int) -> tuple[list[Log], bool]:
    """And whether more may follow. It ends with the entry that takes it past `PAGE_BYTES`."""
    found = await db.execute(_PAGE, vars(chosen) | {"after": after, "offset": offset, "limit": limit})
    was_cut = bool(found) and len(found) < found[0].matches
    return found, was_cut or len(found) == limit


async def last(db: Queries, run_id: UUID) -> Log | None:
    return await db.first(select(Log).where(Log.run_id == run_id).order_by(Log.seq.desc()).limit(1))


async def before_last(db: Queries, chosen: Selection, count: int) -> int:
    """The number after which only that many of the entries follow."""
    backwards = select(Log.seq).where(_IS_SELECTED).order_by(Log.seq.desc())
    return await db.value(backwards.offset(count).limit(1), **vars(chosen)) or 0


async def count(db: Queries, chosen: Selection) -> int:
    return await db.value(select(func.count()).where(_IS_SELECTED), **vars(chosen)) or 0


async def discard(tx: Transaction, run_id: UUID) -> None:
    await tx.execute(update(Turn).where(Turn.run_id == run_id).values(log_discarded=True))
    await tx.execute(delete(Log).where(Log.run_id == run_id))
