"""Runs, their events, and the outbox."""

from datetime import datetime
from decimal import Decimal
from uuid import UUID, uuid4

from sqlalchemy import BigInteger, ForeignKey, Identity, Index, UniqueConstraint, func, text
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, RunId, Stored, Table, TransactionId, Updated, WorkspaceId
from optio.domain.addresses import GitPlatform
from optio.domain.agents import AgentName
from optio.domain.encoding import Json
from optio.domain.pull_memory import Memory
from optio.domain.pulls import PullState
from optio.domain.repos import TaskOptions
from optio.domain.reviews import Assessment
from optio.domain.runs import Kind, State, TaskType

HAS_LOOSE_ENDS = text("(completed_at IS NULL OR pr_state = 'open')")
HAS_INDEXED_WORDS = text("(completed_at IS NOT NULL OR state = 'queued')")
"""These may be many. If all runs were indexed, each change of state would index a prompt again."""


class Run(Table):
    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "workspace_id", "kind", "created_at", "id"),
        Index(None, "workspace_id", "kind", "state", "created_at", postgresql_include=["pr_state"]),
        Index(None, "definition_id", "created_at", "id"),
        Index("runs_queued", "lane", "priority", "queued_at", postgresql_where=text("state = 'queued'")),
        Index("runs_by_parent", "parent_task_id", postgresql_where=text("parent_task_id IS NOT NULL")),
        Index(
            "runs_on_hold", "state", postgresql_where=text("state IN ('waiting_on_deps', 'needs_attention')")
        ),
        Index("runs_delayed", "not_before", postgresql_where=text("not_before IS NOT NULL")),
        Index("runs_with_loose_ends", "definition_id", postgresql_where=HAS_LOOSE_ENDS),
        Index(
            "runs_by_words",
            "title",
            "prompt",
            postgresql_using="gin",
            postgresql_ops={"title": "gin_trgm_ops", "prompt": "gin_trgm_ops"},
            postgresql_with={"gin_pending_list_limit": 256},
            postgresql_where=HAS_INDEXED_WORDS,
        ),
        Index("runs_with_open_pull", "id", postgresql_where=text("pr_state = 'open'")),
    )
    id: Mapped[Id]
    workspace_id: Mapped[WorkspaceId]
    kind: Mapped[Kind]
    lane: Mapped[str]
    """Runs in one lane share a limit and sandboxes. Each repo, standalone task and named agent is a lane."""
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
    assessment: Mapped[Assessment | None] = mapped_column(Stored(Assessment))
    """Set on a review, and on nothing else."""

    state: Mapped[State]
    attempt: Mapped[int] = mapped_column(default=1)
    retry_count: Mapped[int] = mapped_column(default=0)
    mishaps: Mapped[int] = mapped_column(default=0)
    attention_reason: Mapped[str | None]
    error_message: Mapped[str | None]
    result_summary: Mapped[str | None]
    feedback: Mapped[str | None]
    """What a resumed agent is told."""
    is_plan_approved: Mapped[bool] = mapped_column(default=False)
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
    completed_at: Mapped[datetime | None] = mapped_column(index=True)
    cleared_at: Mapped[datetime | None]
    """When its log and its saved work expired."""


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


class OutboxRow(Table):
    """Means "make Temporal match this record"."""

    __tablename__ = "outbox"
    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    record_id: Mapped[UUID]
    attempt: Mapped[int | None]
    """Null when the record is a schedule trigger."""
