"""Issues that became tasks, the repos whose issues are watched, and the deliveries that hosts have made."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import BigInteger, ForeignKey, Identity, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Now, Table, WorkspaceId
from optio.db.tables.runs import Run
from optio.domain.addresses import GitPlatform
from optio.domain.encoding import Json

Index("runs_with_ticket", Run.lane, postgresql_where=text("ticket_external_id IS NOT NULL"))


class Ticket(Table):
    """An issue and a task for it. The row outlives the task, so that the issue is not taken again."""

    __tablename__ = "tickets"
    __table_args__ = (
        Index(None, "workspace_id", "repo_url", "number"),
        Index("tickets_owing", "id", postgresql_where=text("owes_link OR owes_closing")),
    )
    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    workspace_id: Mapped[WorkspaceId]
    repo_url: Mapped[str]
    git_platform: Mapped[GitPlatform]
    number: Mapped[int]
    run_id: Mapped[UUID | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), unique=True)
    label: Mapped[str | None]
    """To add when the link is posted."""
    owes_link: Mapped[bool] = mapped_column(server_default="false")
    owes_closing: Mapped[bool] = mapped_column(server_default="true")
    """Due once the task's pull request is merged."""
    tries: Mapped[int] = mapped_column(server_default="0")
    not_before: Mapped[Now]


class IssueWatch(Table):
    """How far a repo's issues have been read."""

    __tablename__ = "issue_watches"
    lane: Mapped[str] = mapped_column(primary_key=True)
    rules: Mapped[str]
    """A digest of what was looked for. When that changes, the reading starts again."""
    due_at: Mapped[datetime]
    read_up_to: Mapped[datetime | None]
    """By the host's clock."""
    refusals: Mapped[Json | None]
    """By number, why an issue that asked for a task got none."""


class HostDelivery(Table):
    __tablename__ = "host_deliveries"
    workspace_id: Mapped[UUID] = mapped_column(primary_key=True)
    id_digest: Mapped[bytes] = mapped_column(primary_key=True)
    received_at: Mapped[Now] = mapped_column(index=True)
