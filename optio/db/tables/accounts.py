"""The install, its workspaces, and their people, keys and secrets."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ARRAY, ForeignKey, UniqueConstraint, Uuid
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, Table, Updated, WorkspaceId
from optio.domain.access import Level, MemberStatus, Role
from optio.domain.encoding import Json


class Install(Table):
    """One row."""

    __tablename__ = "install"
    id: Mapped[Id]
    key_check: Mapped[bytes]
    """Sealed with the encryption key, so that a wrong key is noticed before it is used."""
    owner_id: Mapped[UUID] = mapped_column(ForeignKey("users.id"))


class Workspace(Table):
    __tablename__ = "workspaces"
    id: Mapped[Id]
    name: Mapped[str]
    default_agent_level: Mapped[Level] = mapped_column(default=Level.NONE)
    created_at: Mapped[Now]


class User(Table):
    __tablename__ = "users"
    id: Mapped[Id]
    display_name: Mapped[str]
    email: Mapped[str | None]
    identity: Mapped[str | None] = mapped_column(unique=True)
    """The issuer and the subject, for someone who signs in through OpenID Connect."""
    created_at: Mapped[Now]


class Member(Table):
    __tablename__ = "members"
    user_id: Mapped[UUID] = mapped_column(ForeignKey("users.id"), primary_key=True)
    workspace_id: Mapped[WorkspaceId] = mapped_column(primary_key=True)
    role: Mapped[Role]
    status: Mapped[MemberStatus] = mapped_column(default=MemberStatus.ACTIVE)
    apps_only: Mapped[bool] = mapped_column(default=False)
    assigns_all: Mapped[bool] = mapped_column(default=True)
    assigns: Mapped[list[UUID] | None] = mapped_column(ARRAY(Uuid))
    created_at: Mapped[Now]


class ApiKey(Table):
    __tablename__ = "api_keys"
    id: Mapped[Id]
    user_id: Mapped[UUID] = mapped_column(ForeignKey("users.id"), index=True)
    workspace_id: Mapped[WorkspaceId]
    """Where the key acts when a request names no workspace."""
    purpose: Mapped[str]
    name: Mapped[str]
    prefix: Mapped[str]
    digest: Mapped[bytes] = mapped_column(unique=True)
    made_from: Mapped[bytes | None]
    """The key that a browser session ends with. A digest, as the admin token's row is new at each start."""
    expires_at: Mapped[datetime | None]
    last_used_at: Mapped[datetime | None]
    created_at: Mapped[Now]


class Secret(Table):
    __tablename__ = "secrets"
    __table_args__ = (UniqueConstraint("workspace_id", "name", "holder"),)
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    name: Mapped[str]
    holder: Mapped[str]
    """`global`, a repo's URL, or a user's id."""
    scope: Mapped[str]
    user_id: Mapped[UUID | None]
    sealed: Mapped[bytes]
    is_rejected: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]


class Answer(Table):
    """The first answer to a request that carried an `Idempotency-Key`."""

    __tablename__ = "answers"
    user_id: Mapped[UUID] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[bytes]
    body: Mapped[Json | None]
    created_at: Mapped[Now] = mapped_column(index=True)
