"""Apps, their versions, the links to their tasks, and the list of data tables."""

from uuid import UUID

from sqlalchemy import ARRAY, ForeignKey, Index, Text, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, RunId, Stored, Table, Updated, WorkspaceId
from optio.domain.apps.fields import Shape
from optio.domain.apps.publishing import AppStatus
from optio.domain.encoding import Json

IS_UNARCHIVED = text("status <> 'archived'")


class DataTable(Table):
    """Its rows are in a table of their own: see `db/rows.py`."""

    __tablename__ = "data_tables"
    __table_args__ = (UniqueConstraint("workspace_id", "name"),)

    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    name: Mapped[str]
    shape: Mapped[Shape] = mapped_column(Stored(Shape))


class App(Table):
    __tablename__ = "apps"
    __table_args__ = (Index(None, "workspace_id", "slug", unique=True, postgresql_where=IS_UNARCHIVED),)

    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    slug: Mapped[str]
    name: Mapped[str]
    description: Mapped[str | None]
    icon: Mapped[str | None]
    status: Mapped[AppStatus]
    current_version: Mapped[int | None]
    latest_version: Mapped[int]
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]


class AppVersion(Table):
    __tablename__ = "app_versions"
    __table_args__ = (UniqueConstraint("app_id", "version"),)

    id: Mapped[Id]
    app_id: Mapped[UUID] = mapped_column(ForeignKey("apps.id"))
    version: Mapped[int]
    manifest: Mapped[str]
    """As text, because JSONB would forget the order of a template's inputs."""
    source: Mapped[str]
    notes: Mapped[str | None]
    agent_ids: Mapped[Json | None]
    """By template, once it has been published."""
    created_by_kind: Mapped[str]
    created_by_id: Mapped[UUID]
    created_at: Mapped[Now]


class TaskLink(Table):
    """What ties a run to the app that started it."""

    __tablename__ = "task_links"
    __table_args__ = (
        Index(None, "app_id", "started_at", "run_id"),
        Index(None, "app_id", "row_id"),
        UniqueConstraint("app_id", "started_by", "idempotency_key"),
    )

    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    app_id: Mapped[UUID] = mapped_column(ForeignKey("apps.id"))
    version: Mapped[int]
    template: Mapped[str]
    agent_id: Mapped[UUID]
    table_name: Mapped[str | None]
    row_id: Mapped[UUID | None]
    writes: Mapped[list[str]] = mapped_column(ARRAY(Text))
    started_by: Mapped[UUID]
    started_at: Mapped[Now]
    waiting_reason: Mapped[str | None]
    idempotency_key: Mapped[str | None]
