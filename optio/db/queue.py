"""Which queued runs fit the limits. Slots are counted from live turns, so they cannot drift."""

from collections.abc import Mapping

from sqlalchemy import ColumnElement, Select, Uuid, column, func, select, text

from optio.db.columns import seconds_until
from optio.db.database import Queries, Transaction
from optio.db.tables import Run, Turn
from optio.db.turns import IS_LIVE
from optio.domain.repos import RepoSettings
from optio.domain.runs import Kind

# Hops from lane to lane along an index and takes only the head of each, so a long queue costs nothing.
_FITTING = """
    WITH RECURSIVE lanes AS (
        SELECT min(lane) AS lane FROM runs WHERE state = 'queued'
        UNION ALL
        SELECT (SELECT min(lane) FROM runs WHERE state = 'queued' AND lane > lanes.lane)
        FROM lanes WHERE lane IS NOT NULL
    ), live AS (
        SELECT run_id, lane, kind FROM turns WHERE ended_at IS NULL
    ), heads AS (
        SELECT head.*, row_number() OVER (PARTITION BY kind ORDER BY priority, head.queued_at) AS place
        FROM lanes
        LEFT JOIN repos USING (lane)
        LEFT JOIN definitions USING (lane)
        LEFT JOIN agents USING (lane)
        CROSS JOIN LATERAL (
            SELECT id, kind, priority, queued_at FROM runs
            WHERE state = 'queued' AND lane = lanes.lane AND held_by IS NULL
              AND (not_before IS NULL OR not_before <= statement_timestamp())
              AND id NOT IN (SELECT run_id FROM live)
            ORDER BY priority, queued_at
            LIMIT greatest(
                0,
                coalesce(repos.slots, definitions.slots, agents.max_concurrent, {default_slots:d})
                - (SELECT count(*) FROM live WHERE lane = lanes.lane)
            )
        ) AS head
    )
    SELECT id FROM heads
    WHERE place + (SELECT count(*) FROM live WHERE kind = heads.kind)
          <= CASE kind {limits} END
"""

_UNTIL_DUE = select(seconds_until(Run.not_before)).where(Run.not_before > func.now())


def fitting(limits: Mapping[Kind, int]) -> Select[Run]:
    """Best first, and locked. Whoever runs it holds the admission lock.

    The limits are written into it: given as parameters, it is planned anew each time, which takes longest.
    """
    by_kind = " ".join(f"WHEN '{kind}' THEN {limit:d}" for kind, limit in limits.items())
    ids = text(_FITTING.format(limits=by_kind, default_slots=RepoSettings().slots)).columns(
        column("id", Uuid)
    )
    return (
        select(Run)
        .where(Run.id == func.any(func.array(ids.scalar_subquery())), text("state = 'queued'"))
        .order_by(Run.priority, Run.queued_at)
        .with_for_update(key_share=True)
    )


async def seconds_until_due(tx: Transaction) -> float | None:
    """Until a delayed retry falls due. By the database's clock, which `fitting` goes by."""
    return await tx.value(_UNTIL_DUE)


async def slots_taken(db: Queries, where: ColumnElement[bool]) -> int:
    return await db.value(select(func.count()).select_from(Turn).where(IS_LIVE, where)) or 0
