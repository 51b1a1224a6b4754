"""Outgoing webhooks, and what each has yet to be told."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, Stored, Table, WorkspaceId
from optio.domain.notices import Occasion, Preferences, Subject


class Subscription(Table):
    __tablename__ = "subscriptions"
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId] = mapped_column(index=True)
    preferences: Mapped[Preferences] = mapped_column(Stored(Preferences))
    host: Mapped[str]
    sealed_url: Mapped[bytes]
    """Slack's address is itself the credential."""
    sealed_secret: Mapped[bytes]
    last_delivered_at: Mapped[datetime | None]
    last_error: Mapped[str | None]
    created_at: Mapped[Now]


class Notice(Table):
    __tablename__ = "notices"
    id: Mapped[Id]
    subscription_id: Mapped[UUID] = mapped_column(ForeignKey("subscriptions.id", ondelete="CASCADE"))
    event: Mapped[Occasion]
    subject: Mapped[Subject] = mapped_column(Stored(Subject))
    tries: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[Now] = mapped_column(index=True)
    created_at: Mapped[Now]
