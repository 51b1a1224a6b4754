"""Agents, groups and the audit."""

from decimal import Decimal
from uuid import UUID

from sqlalchemy import ARRAY, BigInteger, Identity, Index, Uuid
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, Stored, Table, WorkspaceId
from optio.domain.access import Level
from optio.domain.encoding import Json
from optio.domain.staff import AgentStatus, Workings


class Agent(Table):
    __tablename__ = "agents"

    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId] = mapped_column(index=True)
    lane: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    status: Mapped[AgentStatus]
    level: Mapped[Level | None]
    protected: Mapped[bool]
    budget_usd: Mapped[Decimal | None]
    spent_usd: Mapped[Decimal] = mapped_column(default=0)
    max_concurrent: Mapped[int]
    workings: Mapped[Workings] = mapped_column(Stored(Workings))
    key_digest: Mapped[bytes] = mapped_column(unique=True)
    created_at: Mapped[Now]


class Group(Table):
    __tablename__ = "groups"

    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId] = mapped_column(index=True)
    name: Mapped[str]
    level: Mapped[Level | None]
    member_ids: Mapped[list[UUID]] = mapped_column(ARRAY(Uuid))
    agent_ids: Mapped[list[UUID]] = mapped_column(ARRAY(Uuid))
    app_ids: Mapped[list[UUID]] = mapped_column(ARRAY(Uuid))


class AuditRow(Table):
    __tablename__ = "audit"
    __table_args__ = (Index(None, "workspace_id", "id"), Index(None, "workspace_id", "operation", "id"))

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    workspace_id: Mapped[UUID]
    actor_kind: Mapped[str]
    actor_id: Mapped[UUID | None]
    run_id: Mapped[UUID | None]
    operation: Mapped[str]
    table_name: Mapped[str | None]
    details: Mapped[Json]
    created_at: Mapped[Now]
