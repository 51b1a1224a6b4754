"""Counting runs, and saying why one waits."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import Field
from sqlalchemy import ColumnElement, Label, ScalarSelect, func, join, select, true

from optio.db import queue, turns
from optio.db.database import Queries
from optio.db.runs import IS_UNFINISHED
from optio.db.tables import HAS_LOOSE_ENDS, Definition, Run, Tally, Trigger, Turn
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


def _counts() -> list[Label[int]]:
    return [func.count().filter(test).label(name) for name, test in _STAGES.items()]


def _finished(column: Any, *which: ColumnElement[bool]) -> ScalarSelect[Any]:
    return select(func.coalesce(func.sum(column), 0)).where(*which).scalar_subquery()


async def stats(db: Queries, caller: Caller, kind: Kind) -> Stats:
    own = (Tally.workspace_id == caller.workspace_id, Tally.kind == kind)
    ends = {"total": [], **{name: [Tally.state == name] for name in ("failed", "completed")}}
    [found] = await db.execute(
        select(
            *(
                (count + _finished(Tally.runs, *own, *ends[name]) if name in ends else count).label(name)
                for name, count in zip(_STAGES, _counts(), strict=True)
            )
        ).where(Run.workspace_id == caller.workspace_id, Run.kind == kind, IS_UNFINISHED)
    )
    return Stats.model_validate(found)


async def summaries(db: Queries, definitions: Sequence[Definition]) -> dict[UUID, Summary]:
    found = {definition.id: Summary() for definition in definitions}
    own, tallied = Run.definition_id == Definition.id, Tally.definition_id == Definition.id
    recent = select(*_counts()).where(own, Run.created_at > func.now() - RECENT).lateral()
    cost = func.coalesce(func.sum(Run.cost_usd), 0).label("cost")
    unfinished = select(func.count().label("runs"), cost).where(own, HAS_LOOSE_ENDS, IS_UNFINISHED).lateral()
    totals = select(
        Definition.id,
        (unfinished.c.runs + _finished(Tally.runs, tallied)).label("run_count"),
        (unfinished.c.cost + _finished(Tally.cost_usd, tallied)).label("total_cost_usd"),
        select(func.max(Run.created_at)).where(own).scalar_subquery().label("last_run_at"),
        recent,
    ).select_from(join(Definition, recent, true()).join(unfinished, true()))
    for row in await db.execute(totals.where(Definition.id.in_(found))):
        found[row.id] = Summary.model_validate({**row._asdict(), "recent_stats": row})
    types = select(Trigger.definition_id, Trigger.type).where(Trigger.definition_id.in_(found))
    for kind in await db.execute(types.distinct().order_by(Trigger.type)):
        found[kind.definition_id].trigger_types.append(kind.type)
    return found


async def pending_reason(db: Queries, run: Run, settings: Settings) -> str | None:
    if run.state is State.WAITING_ON_DEPS:
        return f"Waiting for: {', '.join(other.title for other in await dependencies.unmet(db, run))}."
    if run.state is State.PENDING:
        return "It was made with autoQueue off. Retry it to start it."
    if run.state is not State.QUEUED:
        return None
    if run.held_by:
        return f"The key was rejected. This starts after `optio secret set {run.held_by}`."
    if run.not_before and (seconds := (run.not_before - datetime.now(UTC)).total_seconds()) > 0:
        return f"Retry {run.retry_count} of {run.max_retries} starts in {seconds:.0f} s."
    if await turns.live_of(db, run.id):
        return "Its previous agent is still being stopped."
    plan, everywhere = await plans.of_run(db, run), global_limits(settings)[run.kind]
    if plan and await queue.slots_taken(db, Turn.lane == run.lane) >= plan.slots:
        whose = "repo" if run.repo_url else "agent" if run.kind is Kind.APP_TASK else "task"
        return f"The {whose}'s limit of {plan.slots} at once is reached."
    if await queue.slots_taken(db, Turn.kind == run.kind) >= everywhere:
        return f"The global limit of {everywhere} at once is reached."
    return "Waiting for a worker."
