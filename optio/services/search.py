"""Finding and counting tasks, and saying why one waits."""

import base64
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field
from sqlalchemy import ColumnElement, false, func, select, tuple_

from optio.db import queue, turns
from optio.db.database import Transaction
from optio.db.tables import Run, Turn
from optio.domain.access import Caller
from optio.domain.errors import Invalid
from optio.domain.runs import Kind, State
from optio.domain.values import AnyCase, Moment, Record, RepoUrl
from optio.services import repos
from optio.settings import Settings

Amount = Annotated[Decimal, Field(ge=0, le=10**12, decimal_places=12)]
NEWEST_FIRST = (Run.created_at.desc(), Run.id.desc())


class Filters(Record):
    q: str | None = None
    """Part of the title or the prompt, in any case."""
    id_prefix: Annotated[str, AnyCase, Field(pattern=r"^[0-9a-f-]{1,36}$")] | None = None
    state: Annotated[State, AnyCase] | None = None
    repo_url: RepoUrl | None = None
    agent_type: Annotated[str, AnyCase] | None = None
    task_type: Annotated[str, AnyCase] | None = None
    author: UUID | None = None
    cost_min: Amount | None = None
    cost_max: Amount | None = None
    created_after: Moment | None = None
    since: Moment | None = None
    """The same as `createdAfter`."""
    created_before: Moment | None = None
    limit: int = Field(50, ge=1, le=1000)

    def conditions(self) -> list[ColumnElement[bool]]:
        found: list[ColumnElement[bool]] = []
        if self.q:
            found.append(
                Run.title.icontains(self.q, autoescape=True) | Run.prompt.icontains(self.q, autoescape=True)
            )
        if self.id_prefix:
            digits = self.id_prefix.replace("-", "")[:32]
            found.append(Run.id.between(UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))))
        if self.task_type not in (None, "coding"):
            found.append(false())
        equal: list[tuple[Any, Any]] = [
            (Run.state, self.state),
            (Run.repo_url, self.repo_url),
            (Run.agent_type, self.agent_type),
        ]
        equal += [(Run.created_by, self.author)]
        at_least = [(Run.cost_usd, self.cost_min), (Run.created_at, self.created_after or self.since)]
        at_most = [(Run.cost_usd, self.cost_max), (Run.created_at, self.created_before)]
        found += [column == value for column, value in equal if value is not None]
        found += [column >= value for column, value in at_least if value is not None]
        return found + [column <= value for column, value in at_most if value is not None]


async def find(
    tx: Transaction,
    caller: Caller,
    filters: Filters,
    *,
    offset: int = 0,
    cursor: str | None = None,
    extra: int = 0,
) -> list[Run]:
    found = select(Run).where(Run.workspace_id == caller.workspace_id, Run.kind == Kind.REPO_TASK)
    if cursor:
        found = found.where(tuple_(Run.created_at, Run.id) < _read_cursor(cursor))
    found = found.where(*filters.conditions()).order_by(*NEWEST_FIRST)
    return await tx.all(found.offset(offset).limit(filters.limit + extra))


def cursor_after(run: Run) -> str:
    return base64.urlsafe_b64encode(f"{run.created_at.isoformat()} {run.id}".encode()).decode()


def _read_cursor(cursor: str) -> tuple[datetime, UUID]:
    try:
        created_at, run_id = base64.urlsafe_b64decode(cursor).decode().split(" ")
        return datetime.fromisoformat(created_at), UUID(run_id)
    except ValueError:
        raise Invalid("That cursor is not a nextCursor from an earlier answer.") from None


class Stats(Record):
    total: int
    queued: int
    running: int
    ci: int
    review: int
    needs_attention: int
    failed: int
    completed: int


async def stats(tx: Transaction, caller: Caller, kind: Kind) -> Stats:
    is_open = Run.state == State.PR_OPENED
    is_reviewed = func.coalesce(Run.pr_review_status, "").in_(["approved", "changes_requested"])
    groups = {
        "queued": Run.state.in_([State.PENDING, State.QUEUED, State.PROVISIONING]),
        "ci": is_open & ~is_reviewed,
        "review": is_open & is_reviewed,
    } | {state: Run.state == state for state in ("running", "needs_attention", "failed", "completed")}
    counts = select(
        func.count().label("total"), *(func.count().filter(test).label(name) for name, test in groups.items())
    )
    found = await tx.execute(counts.where(Run.workspace_id == caller.workspace_id, Run.kind == kind))
    return Stats.model_validate(found.one())


async def pending_reason(tx: Transaction, run: Run, settings: Settings) -> str | None:
    if run.state is not State.QUEUED:
        return None
    if run.not_before and (seconds := (run.not_before - datetime.now(UTC)).total_seconds()) > 0:
        return f"Retry {run.retry_count} of {run.max_retries} starts in {seconds:.0f} s."
    if await turns.live_of(tx, run.id):
        return "Its previous agent is still being stopped."
    slots = (await repos.settings_of(tx, run)).slots
    if await queue.slots_taken(tx, Turn.lane == run.lane) >= slots:
        return f"The repo's limit of {slots} at once is reached."
    if await queue.slots_taken(tx, Turn.kind == run.kind) >= settings.max_concurrent:
        return f"The global limit of {settings.max_concurrent} at once is reached."
    return "Waiting for a worker."
