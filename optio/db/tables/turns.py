"""Sandboxes, the turns in them, and what those leave behind."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import BigInteger, ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from optio.db.columns import Id, Now, RunId, Stored, Table
from optio.domain.agents import Recipe, Report
from optio.domain.encoding import Json
from optio.domain.runs import Kind
from optio.domain.sandboxes import DEFAULT_SPEC, SandboxSpec
from optio.domain.turns import Outcome


class Sandbox(Table):
    __tablename__ = "sandboxes"
    id: Mapped[Id]
    lane: Mapped[str | None]
    """Null for a spare, which no run has used."""
    shape: Mapped[str | None]
    """Stands for the secrets that its runs hold. Only runs of one shape may share it."""
    spec: Mapped[SandboxSpec] = mapped_column(Stored(SandboxSpec), default=DEFAULT_SPEC)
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


class OpenCall(Table):
    """A model call that is not in the ledger yet, with enough to estimate it."""

    __tablename__ = "open_calls"
    id: Mapped[Id]
    turn_id: Mapped[UUID] = mapped_column(ForeignKey("turns.id", ondelete="CASCADE"))
    meter: Mapped[str]
    url: Mapped[str]
    model: Mapped[str]
    request_bytes: Mapped[int]


class WorkingDiff(Table):
    """A live turn's worktree against its base, as it was when someone last looked."""

    __tablename__ = "working_diffs"
    turn_id: Mapped[UUID] = mapped_column(ForeignKey("turns.id", ondelete="CASCADE"), primary_key=True)
    patch: Mapped[str]
    is_cut: Mapped[bool]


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
