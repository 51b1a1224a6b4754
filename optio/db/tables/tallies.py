"""Finished runs, counted, so that totals cost the same however long the history is."""

from decimal import Decimal
from uuid import UUID

from sqlalchemy import BigInteger, Identity
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Table
from optio.domain.runs import Kind, State


class Tally(Table):
    """Each change adds a row, so that none waits for another. A sweep sums those that are alike."""

    __tablename__ = "tallies"
    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    workspace_id: Mapped[UUID] = mapped_column(index=True)
    kind: Mapped[Kind]
    definition_id: Mapped[UUID | None] = mapped_column(index=True)
    state: Mapped[State]
    runs: Mapped[int] = mapped_column(BigInteger)
    cost_usd: Mapped[Decimal]


# Triggers, because a finished run is also changed by a late charge, a deleted definition and retention.
KEEPING_TALLY = (
    """
    CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO tallies (workspace_id, kind, definition_id, state, runs, cost_usd)
        SELECT OLD.workspace_id, OLD.kind, OLD.definition_id, OLD.state, -1, -coalesce(OLD.cost_usd, 0)
        WHERE OLD.completed_at IS NOT NULL
        UNION ALL
        SELECT NEW.workspace_id, NEW.kind, NEW.definition_id, NEW.state, 1, coalesce(NEW.cost_usd, 0)
        WHERE NEW.completed_at IS NOT NULL;
        RETURN NULL;
    END $$
    """,
    """
    CREATE TRIGGER tally AFTER INSERT OR DELETE OR UPDATE OF state, definition_id, cost_usd ON runs
    FOR EACH ROW EXECUTE FUNCTION tally()
    """,
)
