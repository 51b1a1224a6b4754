"""Every table. After a change here, `make migration` brings the migration into line."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4

from pydantic import Discriminator
from sqlalchemy import BigInteger, ForeignKey, Identity, Index, UniqueConstraint, func, text
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Json, Now, RunId, Stored, Table, TransactionId, Updated, WorkspaceId
from optio.domain.access import Role
from optio.domain.addresses import GitPlatform
from optio.domain.agents import AgentName, Recipe, Report
from optio.domain.definitions import DefinitionSettings, DefinitionType
from optio.domain.pull_loop import Memory
from optio.domain.pulls import PullState
from optio.domain.repos import RepoSettings, TaskOptions
from optio.domain.runs import Kind, State, TaskType
from optio.domain.sandboxes import DEFAULT_KIND, SandboxSpec
from optio.domain.triggers import AnyTrigger, Fate, Receipt, TriggerSettings, TriggerType
from optio.domain.turns import Outcome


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
    created_at: Mapped[Now]


class User(Table):
    __tablename__ = "users"
    id: Mapped[Id]
    display_name: Mapped[str]
    email: Mapped[str | None]
    created_at: Mapped[Now]


class Member(Table):
    __tablename__ = "members"
    user_id: Mapped[UUID] = mapped_column(ForeignKey("users.id"), primary_key=True)
    workspace_id: Mapped[WorkspaceId] = mapped_column(primary_key=True)
    role: Mapped[Role]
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


HAS_LOOSE_ENDS = text("(completed_at IS NULL OR pr_state = 'open')")


class Run(Table):
    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "workspace_id", "kind", "created_at", "id"),
        Index(None, "workspace_id", "kind", "state", "created_at"),
        Index(None, "definition_id", "created_at", "id"),
        Index("runs_queued", "lane", "priority", "queued_at", postgresql_where=text("state = 'queued'")),
        Index("runs_by_parent", "parent_task_id", postgresql_where=text("parent_task_id IS NOT NULL")),
        Index(
            "runs_on_hold", "state", postgresql_where=text("state IN ('waiting_on_deps', 'needs_attention')")
        ),
        Index("runs_delayed", "not_before", postgresql_where=text("not_before IS NOT NULL")),
        Index("runs_with_loose_ends", "definition_id", postgresql_where=HAS_LOOSE_ENDS),
        Index("runs_with_open_pull", "id", postgresql_where=text("pr_state = 'open'")),
    )
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    kind: Mapped[Kind]
    lane: Mapped[str]
    """Runs in one lane share a limit and sandboxes. Each repo is a lane, and each standalone task."""
    title: Mapped[str]
    prompt: Mapped[str]
    agent_type: Mapped[AgentName]
    options: Mapped[TaskOptions] = mapped_column(Stored(TaskOptions))
    priority: Mapped[int]
    max_retries: Mapped[int]
    budget_usd: Mapped[Decimal | None]
    labels: Mapped[Json | None]
    """The API's `metadata`."""
    ticket_source: Mapped[str | None]
    ticket_external_id: Mapped[str | None]
    created_by: Mapped[UUID | None]
    definition_id: Mapped[UUID | None] = mapped_column(ForeignKey("definitions.id", ondelete="SET NULL"))
    trigger_id: Mapped[UUID | None]
    params: Mapped[Json | None]
    parent_task_id: Mapped[UUID | None] = mapped_column(ForeignKey("runs.id"))
    task_type: Mapped[TaskType] = mapped_column(default=TaskType.CODING)
    subtask_order: Mapped[int] = mapped_column(default=0)
    blocks_parent: Mapped[bool] = mapped_column(default=False)

    state: Mapped[State]
    attempt: Mapped[int] = mapped_column(default=1)
    retry_count: Mapped[int] = mapped_column(default=0)
    mishaps: Mapped[int] = mapped_column(default=0)
    attention_reason: Mapped[str | None]
    error_message: Mapped[str | None]
    result_summary: Mapped[str | None]
    feedback: Mapped[str | None]
    """What a resumed agent is told."""
    session_id: Mapped[str | None]
    sandbox_id: Mapped[UUID | None]
    worktree_state: Mapped[str | None]
    activity_substate: Mapped[str] = mapped_column(default="active")

    repo_url: Mapped[str | None]
    git_platform: Mapped[GitPlatform | None]
    repo_branch: Mapped[str | None]
    """The base. Null until the host has said which branch is its default."""
    branch: Mapped[str | None]
    pr_url: Mapped[str | None]
    pr_number: Mapped[int | None]
    pr_state: Mapped[PullState | None]
    pr_checks_status: Mapped[str | None]
    pr_review_status: Mapped[str | None]
    pr_review_comments: Mapped[str | None]
    pr_memory: Mapped[Memory | None] = mapped_column(Stored(Memory))

    cost_usd: Mapped[Decimal | None]
    input_tokens: Mapped[int | None] = mapped_column(BigInteger)
    output_tokens: Mapped[int | None] = mapped_column(BigInteger)
    model_used: Mapped[str | None]

    created_at: Mapped[Now]
    updated_at: Mapped[Updated]
    queued_at: Mapped[Now]
    not_before: Mapped[datetime | None]
    held_by: Mapped[str | None]
    """The rejected secret that a queued run waits for."""
    started_at: Mapped[datetime | None]
    last_activity_at: Mapped[datetime | None]
    last_message_at: Mapped[datetime | None]
    completed_at: Mapped[datetime | None]


class Event(Table):
    __tablename__ = "events"
    __table_args__ = (Index(None, "run_id", "seq"), Index(None, "workspace_id", "txid"))
    seq: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    id: Mapped[UUID] = mapped_column(default=uuid4)
    txid: Mapped[str] = mapped_column(TransactionId, server_default=func.pg_current_xact_id())
    workspace_id: Mapped[UUID]
    run_id: Mapped[RunId]
    type: Mapped[str]
    from_state: Mapped[State | None]
    to_state: Mapped[State | None]
    trigger: Mapped[str | None]
    message: Mapped[str | None]
    user_id: Mapped[UUID | None]
    details: Mapped[Json]
    """The rest of the event's frame on a socket."""
    created_at: Mapped[Now]


class Dependency(Table):
    __tablename__ = "dependencies"
    __table_args__ = (UniqueConstraint("run_id", "depends_on_id"),)
    id: Mapped[Id]
    run_id: Mapped[RunId]
    depends_on_id: Mapped[RunId] = mapped_column(index=True)
    until_completed: Mapped[bool]
    """Otherwise an open pull request is enough."""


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
    content: Mapped[str]
    created_at: Mapped[Now]
    updated_at: Mapped[Updated]


class Sandbox(Table):
    __tablename__ = "sandboxes"
    id: Mapped[Id]
    lane: Mapped[str | None]
    """Null for a spare, which no run has used."""
    shape: Mapped[str | None]
    """Stands for the secrets that its runs hold. Only runs of one shape may share it."""
    spec: Mapped[SandboxSpec] = mapped_column(Stored(SandboxSpec), default=DEFAULT_KIND)
    retired: Mapped[bool] = mapped_column(default=False)
    used_at: Mapped[Now]
    ready_at: Mapped[datetime | None]


class Turn(Table):
    """A turn holds a slot, and a place in its sandbox, until `ended_at`."""

    __tablename__ = "turns"
    __table_args__ = (Index("turns_live", "run_id", unique=True, postgresql_where=text("ended_at IS NULL")),)
    id: Mapped[Id]
    run_id: Mapped[RunId] = mapped_column(index=True)
    attempt: Mapped[int]
    kind: Mapped[Kind]
    lane: Mapped[str]
    sandbox_id: Mapped[UUID]
    recipe: Mapped[Recipe] = mapped_column(Stored(Recipe))
    sealed_secrets: Mapped[bytes | None]
    """As they were at the start, so that one changed since is still redacted."""

    spool_offset: Mapped[int] = mapped_column(BigInteger, default=0)
    log_seq: Mapped[int] = mapped_column(BigInteger)
    log_discarded: Mapped[bool] = mapped_column(default=False)
    report: Mapped[Report] = mapped_column(Stored(Report), default=Report())

    stopped: Mapped[Outcome | None] = mapped_column(Stored(Outcome))
    """Why the turn must stop. Setting this revokes its token."""
    outcome: Mapped[Outcome | None] = mapped_column(Stored(Outcome))
    pushed_sha: Mapped[str | None]
    pull_title: Mapped[str | None]
    pull_body: Mapped[str | None]

    created_at: Mapped[Now]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]


class Log(Table):
    __tablename__ = "logs"
    run_id: Mapped[UUID] = mapped_column(primary_key=True)  # no foreign key: it would be checked per line
    seq: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    log_type: Mapped[str]
    content: Mapped[str]
    details: Mapped[Json | None]
    timestamp: Mapped[datetime]


class SavedWork(Table):
    """What a run's next turn starts from, whenever and wherever that is."""

    __tablename__ = "saved_work"
    run_id: Mapped[RunId] = mapped_column(primary_key=True)
    archive: Mapped[bytes]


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


class OutboxRow(Table):
    """Means "make Temporal match this record"."""

    __tablename__ = "outbox"
    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    record_id: Mapped[UUID]
    attempt: Mapped[int | None]
    """Null when the record is a schedule trigger."""


class Answer(Table):
    """The first answer to a request that carried an `Idempotency-Key`."""

    __tablename__ = "answers"
    user_id: Mapped[UUID] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[bytes]
    body: Mapped[Json | None]
    created_at: Mapped[Now] = mapped_column(index=True)
