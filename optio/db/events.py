"""What happened to runs: their timelines, and the stream that sockets follow."""

from typing import Any
from uuid import UUID

from sqlalchemy import Text, cast, func, insert, select, text

from optio.db import feed
from optio.db.database import Queries, Transaction
from optio.db.tables import Event, Run
from optio.domain.runs import Kind, State
from optio.domain.values import dollars

MOVED = "state_changed"

_INSERT = insert(Event)
_COMMITTED_BY_END = text("pg_visible_in_snapshot(txid, CAST(:end AS pg_snapshot))")
_COMMITTED_AFTER_START = text("""
    txid >= pg_snapshot_xmin(CAST(:start AS pg_snapshot))
    AND NOT pg_visible_in_snapshot(txid, CAST(:start AS pg_snapshot))
""")


async def add(tx: Transaction, run: Run, event_type: str, **details: Any) -> None:
    await _insert(tx, run, type=event_type, details=details)


async def add_move(
    tx: Transaction, run: Run, from_state: State, trigger: str, message: str | None, user_id: UUID | None
) -> None:
    await _insert(
        tx,
        run,
        type=MOVED,
        from_state=from_state,
        to_state=run.state,
        trigger=trigger,
        message=message,
        user_id=user_id,
        details=move_details(run),
    )


def move_details(run: Run) -> dict[str, Any]:
    details = {
        "costUsd": None if run.cost_usd is None else dollars(run.cost_usd),
        "inputTokens": run.input_tokens,
        "outputTokens": run.output_tokens,
        "modelUsed": run.model_used,
        "errorMessage": run.error_message,
        "prUrl": run.pr_url,
        "workflowId": str(run.definition_id) if run.kind is Kind.STANDALONE_RUN else None,
    }
    return {name: value for name, value in details.items() if value is not None}


async def _insert(tx: Transaction, run: Run, **columns: Any) -> None:
    """The caller has locked the run, so that its events commit in the order of their numbers."""
    await tx.execute(_INSERT, {"workspace_id": run.workspace_id, "run_id": run.id, **columns})
    tx.hint(feed.about("events", run.id), feed.about("events", run.workspace_id))


async def of_run(db: Queries, run_id: UUID, after: int = 0) -> list[Event]:
    return await db.all(select(Event).where(Event.run_id == run_id, Event.seq > after).order_by(Event.seq))


async def latest_moves(db: Queries, workspace_id: UUID, count: int, end: str) -> list[Event]:
    moves = select(Event).where(Event.workspace_id == workspace_id, Event.type == MOVED, _COMMITTED_BY_END)
    return await db.all(moves.order_by(Event.txid.desc(), Event.seq.desc()).limit(count), end=end)


async def adopt_restored(tx: Transaction) -> None:
    """Events from another server's dump may bear future transaction ids, and would be streamed again."""
    await tx.execute(
        text("""
            UPDATE events SET txid = '3'
            WHERE workspace_id = ANY(ARRAY(SELECT id FROM workspaces))
              AND txid >= pg_snapshot_xmax(pg_current_snapshot())
        """)
    )


async def position(db: Queries) -> str:
    """A place in a workspace's stream.

    It is a snapshot and not a sequence number, because a lower number can commit after a higher one.
    """
    return str(await db.value(select(cast(func.pg_current_snapshot(), Text))))


async def between(db: Queries, workspace_id: UUID, start: str, end: str) -> list[Event]:
    found = select(Event).where(Event.workspace_id == workspace_id, _COMMITTED_AFTER_START, _COMMITTED_BY_END)
    return await db.all(found.order_by(Event.seq), start=start, end=end)
