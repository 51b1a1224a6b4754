"""What people say to a run, and about it."""

from datetime import datetime
from uuid import UUID

from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, RunId, Table, Updated


class Message(Table):
    __tablename__ = "messages"
    id: Mapped[Id]
    run_id: Mapped[RunId] = mapped_column(index=True)
    user_id: Mapped[UUID]
    content: Mapped[str]
    mode: Mapped[str]
    turn_id: Mapped[UUID | None]
    """The turn that heard it while at work."""
    created_at: Mapped[Now]
    delivered_at: Mapped[datetime | None]


class Comment(Table):
    __tablename__ = "comments"
    id: Mapped[Id]
    run_id: Mapped[RunId] = mapped_column(index=True)
    user_id: Mapped[UUID | None]
    agent_id: Mapped[UUID | None]
    content: Mapped[str]
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]
