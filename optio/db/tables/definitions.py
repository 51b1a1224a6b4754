"""Repos, definitions, triggers and templates."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import Discriminator
from sqlalchemy import BigInteger, ForeignKey, Identity, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, Stored, Table, Updated, WorkspaceId
from optio.domain.addresses import GitPlatform
from optio.domain.agents import AgentName
from optio.domain.definitions import DefinitionSettings, DefinitionType
from optio.domain.encoding import Json
from optio.domain.repos import RepoSettings
from optio.domain.triggers import AnyTrigger, Fate, Receipt, TriggerSettings, TriggerType


class Repo(Table):
    __tablename__ = "repos"
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    lane: Mapped[str] = mapped_column(unique=True)
    slots: Mapped[int]
    repo_url: Mapped[str]
    host_url: Mapped[str]
    full_name: Mapped[str]
    git_platform: Mapped[GitPlatform]
    default_branch: Mapped[str | None]
    is_private: Mapped[bool]
    settings: Mapped[RepoSettings] = mapped_column(Stored(RepoSettings))
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]


class Definition(Table):
    __tablename__ = "definitions"
    __table_args__ = (UniqueConstraint("workspace_id", "type", "name"),)
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    type: Mapped[DefinitionType]
    name: Mapped[str]
    lane: Mapped[str] = mapped_column(unique=True)
    slots: Mapped[int | None]
    settings: Mapped[DefinitionSettings] = mapped_column(
        Stored(Annotated[DefinitionSettings, Discriminator("type")])
    )
    created_by: Mapped[UUID | None]
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]


class Trigger(Table):
    """Whoever changes or fires a trigger holds the lock on its definition."""

    __tablename__ = "triggers"
    __table_args__ = (
        UniqueConstraint("definition_id", "name"),
        Index("triggers_holding", "id", postgresql_where=text("held IS NOT NULL")),
    )
    id: Mapped[Id]
    definition_id: Mapped[UUID] = mapped_column(ForeignKey("definitions.id", ondelete="CASCADE"))
    type: Mapped[TriggerType]
    name: Mapped[str | None]
    settings: Mapped[TriggerSettings] = mapped_column(Stored(AnyTrigger))
    active_since: Mapped[datetime | None]
    """Null while it or its definition is paused. No earlier tick is caught up."""

    last_tick: Mapped[datetime | None]
    next_tick: Mapped[datetime | None] = mapped_column(index=True)
    held: Mapped[Json | None]
    """The time of the tick that waits for each repo. A standalone task's is under the empty name."""

    path: Mapped[str | None] = mapped_column(unique=True)
    sealed_secret: Mapped[bytes | None]

    created_at: Mapped[Now]
    updated_at: Mapped[Now]


class TriggerDelivery(Table):
    """A recent tick or webhook delivery."""

    __tablename__ = "trigger_deliveries"
    __table_args__ = (Index(None, "trigger_id", "outcome", "id"),)
    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    trigger_id: Mapped[UUID] = mapped_column(ForeignKey("triggers.id", ondelete="CASCADE"))
    outcome: Mapped[Fate]
    receipt: Mapped[Receipt] = mapped_column(Stored(Receipt))
    created_at: Mapped[Now]


class DedupeKey(Table):
    __tablename__ = "dedupe_keys"
    trigger_id: Mapped[UUID] = mapped_column(ForeignKey("triggers.id", ondelete="CASCADE"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    receipt: Mapped[Receipt] = mapped_column(Stored(Receipt))
    """Of the delivery that opened the window."""
    expires_at: Mapped[datetime] = mapped_column(index=True)


class PromptTemplate(Table):
    __tablename__ = "prompt_templates"
    __table_args__ = (UniqueConstraint("workspace_id", "name"),)
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    name: Mapped[str]
    kind: Mapped[str]
    template: Mapped[str]
    description: Mapped[str | None]
    params_schema: Mapped[Json | None]
    default_agent_type: Mapped[AgentName | None]
    is_default: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]
