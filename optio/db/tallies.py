"""Keeps the tallies short."""

from sqlalchemy import text

from optio.db.database import Queries

_SUM_UP = text("""
    WITH alike AS (
        SELECT id, count(*) OVER (PARTITION BY workspace_id, kind, definition_id, state) FROM tallies
    ), taken AS (
        DELETE FROM tallies WHERE id IN (
            SELECT id FROM tallies WHERE id IN (SELECT id FROM alike WHERE count > 1) FOR UPDATE SKIP LOCKED
        )
        RETURNING *
    )
    INSERT INTO tallies (workspace_id, kind, definition_id, state, runs, cost_usd)
    SELECT workspace_id, kind, definition_id, state, sum(runs), sum(cost_usd) FROM taken
    GROUP BY workspace_id, kind, definition_id, state
    HAVING sum(runs) <> 0 OR sum(cost_usd) <> 0
""")


async def sum_up(db: Queries) -> None:
    await db.execute(_SUM_UP)
