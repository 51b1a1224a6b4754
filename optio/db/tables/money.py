"""The ledger and the monthly budgets."""

from datetime import date
from decimal import Decimal
from uuid import UUID

from sqlalchemy import BigInteger, Index
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, Table, WorkspaceId
from optio.domain.agents import AgentName


class Spend(Table):
    """The ledger: one row per model call, never changed, and kept after its run is gone."""

    __tablename__ = "spend"
    __table_args__ = (Index(None, "workspace_id", "created_at"),)
    id: Mapped[Id]
    workspace_id: Mapped[UUID]
    run_id: Mapped[UUID] = mapped_column(index=True)
    turn_id: Mapped[UUID]
    repo_url: Mapped[str | None]
    definition_id: Mapped[UUID | None]
    agent_type: Mapped[AgentName]
    model: Mapped[str]
    input_tokens: Mapped[int] = mapped_column(BigInteger)
    """Includes those read from the cache and written to it."""
    cache_read_tokens: Mapped[int] = mapped_column(BigInteger)
    cache_write_tokens: Mapped[int] = mapped_column(BigInteger)
    output_tokens: Mapped[int] = mapped_column(BigInteger)
    cost_usd: Mapped[Decimal | None]
    created_at: Mapped[Now]


class MonthlyBudget(Table):
    """A limit, with the ledger's running total beside it, so that no model call has to sum a month."""

    __tablename__ = "monthly_budgets"
    workspace_id: Mapped[WorkspaceId] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    """`workspace`, an agent type, or a definition's id."""
    monthly_usd: Mapped[Decimal | None]
    month: Mapped[date]
    spent_usd: Mapped[Decimal]
