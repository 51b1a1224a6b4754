"""Agents' logs. Entries of a run are numbered without gaps, across its turns."""

from collections.abc import Sequence
from uuid import UUID

from sqlalchemy import Select, delete, func, select, text, update

from optio.db import feed
from optio.db.database import Transaction
from optio.db.tables import Log, Turn
from optio.domain.agents import LogEntry, Report
from optio.domain.encoding import to_json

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


async def append(
    tx: Transaction, turn: Turn, span: range, entries: Sequence[LogEntry], report: Report
) -> bool:
    """Store what that span of the spool held, outside any transaction. False if it is not the next span."""
    values = {
        "turn_id": turn.id,
        "start": span.start,
        "end": span.stop,
        "count": len(entries),
        "entries": to_json(entries).decode(),
        "report": report.model_dump_json(exclude_defaults=True),
    }
    tx.hint(feed.about("log", turn.run_id))
    return (await tx.execute(_APPEND, values)).first() is not None


def of_run(run_id: UUID, search: str | None = None, log_type: str | None = None) -> Select[Log]:
    entries = select(Log).where(Log.run_id == run_id).order_by(Log.seq)
    if search:
        entries = entries.where(Log.content.icontains(search, autoescape=True))
    return entries.where(Log.log_type == log_type) if log_type else entries


async def last(tx: Transaction, run_id: UUID) -> Log | None:
    return await tx.first(select(Log).where(Log.run_id == run_id).order_by(Log.seq.desc()).limit(1))


async def before_last(tx: Transaction, entries: Select[Log], count: int) -> int:
    """The number after which only that many of the entries follow."""
    backwards = entries.with_only_columns(Log.seq).order_by(None).order_by(Log.seq.desc())
    return await tx.value(backwards.offset(count).limit(1)) or 0


async def count(tx: Transaction, entries: Select[Log]) -> int:
    return await tx.value(select(func.count()).select_from(entries.order_by(None).subquery())) or 0


async def discard(tx: Transaction, run_id: UUID) -> None:
    await tx.execute(update(Turn).where(Turn.run_id == run_id).values(log_discarded=True))
    await tx.execute(delete(Log).where(Log.run_id == run_id))
