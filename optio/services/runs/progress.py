"""Counting runs, and saying why one waits."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

from pydantic import Field
from sqlalchemy import ColumnElement, Label, func, select

from optio.db import queue, turns
from optio.db.database import Transaction
from optio.db.tables import Definition, Run, Trigger, Turn
from optio.domain.access import Caller
from optio.domain.runs import Kind, State
from optio.domain.triggers import TriggerType
from optio.domain.values import Instant, Money, Record
from optio.services.execution import plans
from optio.services.runs import dependencies
from optio.services.runs.admission import global_limits
from optio.settings import Settings

RECENT = timedelta(days=7)

_IS_REVIEWED = func.coalesce(Run.pr_review_status, "").in_(["approved", "changes_requested"])
_STAGES = {
    "total": Run.state.is_not(None),
    "queued": Run.state.in_([State.PENDING, State.QUEUED, State.PROVISIONING]),
    "ci": (Run.state == State.PR_OPENED) & ~_IS_REVIEWED,
    "review": (Run.state == State.PR_OPENED) & _IS_REVIEWED,
} | {state: Run.state == state for state in ("running", "needs_attention", "failed", "completed")}


class Stats(Record):
    total: int = 0
    queued: int = 0
    running: int = 0
    ci: int = 0
    review: int = 0
    needs_attention: int = 0
    failed: int = 0
    completed: int = 0


class Summary(Record):
    run_count: int = 0
    last_run_at: Instant | None = None
    total_cost_usd: Money = Decimal(0)
    recent_stats: Stats = Field(default_factory=Stats)
    """Of the last seven days."""
    trigger_types: list[TriggerType] = Field(default_factory=list)


def _counts(*also: ColumnElement[bool]) -> list[Label[int]]:
    return [func.count().filter(test, *also).label(name) for name, test in _STAGES.items()]


async def stats(tx: Transaction, caller: Caller, kind: Kind) -> Stats:
    found = await tx.execute(
        select(*_counts()).where(Run.workspace_id == caller.workspace_id, Run.kind == kind)
    )
    return Stats.model_validate(found.one())


async def summaries(tx: Transaction, definitions: Sequence[Definition]) -> dict[UUID, Summary]:
    found = {definition.id: Summary() for definition in definitions}
    totals = select(
        Run.definition_id,
        func.count().label("run_count"),
        func.max(Run.created_at).label("last_run_at"),
        func.coalesce(func.sum(Run.cost_usd), 0).label("total_cost_usd"),
        *_counts(Run.created_at > func.now() - RECENT),
    )
    for row in await tx.execute(totals.where(Run.definition_id.in_(found)).group_by(Run.definition_id)):
        found[row.definition_id] = Summary.model_validate({**row._mapping, "recent_stats": row})
    types = select(Trigger.definition_id, Trigger.type).where(Trigger.definition_id.in_(found))
    for kind in await tx.execute(types.distinct().order_by(Trigger.type)):
        found[kind.definition_id].trigger_types.append(kind.type)
    return found


async def pending_reason(tx: Transaction, run: Run, settings: Settings) -> str | None:
    if run.state is State.WAITING_ON_DEPS:
        return f"Waiting for: {', '.join(other.title for other in await dependencies.unmet(tx, run))}."
    if run.state is State.PENDING:
        return "It was made with autoQueue off. Retry it to start it."
    if run.state is not State.QUEUED:
        return None
    if run.held_by:
        return f"The key was rejected. This starts after `optio secret set {run.held_by}`."
    if run.not_before and (seconds := (run.not_before - datetime.now(UTC)).total_seconds()) > 0:
        return f"Retry {run.retry_count} of {run.max_retries} starts in {seconds:.0f} s."
    if await turns.live_of(tx, run.id):
        return "Its previous agent is still being stopped."
    plan, everywhere = await plans.of_run(tx, run), global_limits(settings)[run.kind]
    if plan and await queue.slots_taken(tx, Turn.lane == run.lane) >= plan.slots:
        whose = "repo" if run.repo_url else "agent" if run.kind is Kind.APP_TASK else "task"
        return f"The {whose}'s limit of {plan.slots} at once is reached."
    if await queue.slots_taken(tx, Turn.kind == run.kind) >= everywhere:
        return f"The global limit of {everywhere} at once is reached."
    return "Waiting for a worker."
