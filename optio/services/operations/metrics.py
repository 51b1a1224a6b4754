"""Figures for Prometheus. They come from the records, so no restart resets one and every process agrees."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Gauge, generate_latest
from sqlalchemy import Select, func, select

from optio.db import turns
from optio.db.database import Database
from optio.db.tables import MonthlyBudget, Notice, OutboxRow, Run, Turn
from optio.domain.runs import ENDED, State
from optio.services.money import budgets

_RECENTLY = func.now() - timedelta(hours=1)
_WAITED = func.extract("epoch", func.now() - func.min(Run.queued_at))
_BY_STATE = select(Run.kind, Run.state, func.count()).group_by(Run.kind, Run.state)

_GAUGES: dict[str, tuple[str, Select[*tuple[Any, ...]]]] = {
    "optio_runs": (
        "Unfinished runs. The queued ones are the queue's depth.",
        _BY_STATE.where(Run.completed_at.is_(None)),
    ),
    "optio_queue_wait_seconds": (
        "How long the oldest queued run has waited.",
        select(Run.kind, _WAITED).where(Run.state == State.QUEUED).group_by(Run.kind),
    ),
    "optio_slots_taken": (
        "Turns that hold a slot.",
        select(Turn.kind, func.count()).where(turns.IS_LIVE).group_by(Turn.kind),
    ),
    "optio_runs_ended_last_hour": (
        "Outcomes.",
        _BY_STATE.where(Run.completed_at > _RECENTLY, Run.state.in_(ENDED)),
    ),
    "optio_spent_this_month_usd": (
        "What counts against a workspace's monthly budget.",
        select(MonthlyBudget.workspace_id, budgets.SPENT).where(MonthlyBudget.subject == budgets.WORKSPACE),
    ),
    "optio_outbox_rows": (
        "Changes that Temporal has yet to take.",
        select(func.count()).select_from(OutboxRow),
    ),
    "optio_notices_unsent": (
        "Outgoing webhooks that are yet to be taken.",
        select(func.count()).select_from(Notice),
    ),
}


async def exposition(db: Database) -> bytes:
    """With this process's own figures: its memory, its CPU, and the quota that git hosts last told it of."""
    registry = CollectorRegistry()
    for name, (meaning, query) in _GAUGES.items():
        labels = query.selected_columns.keys()[:-1]
        _fill(Gauge(name, meaning, labels, registry=registry), await db.execute(query))
    return generate_latest(registry) + generate_latest(REGISTRY)


def _fill(gauge: Gauge, rows: Iterable[Sequence[Any]]) -> None:
    for *labels, value in rows:
        (gauge.labels(*labels) if labels else gauge).set(value)
