"""Where the money went, and what it bought. Days are UTC's."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import Date, bindparam, cast, func, select, tuple_

from optio.db.database import Database
from optio.db.tables import Definition, Run, Spend
from optio.domain.access import Caller
from optio.domain.addresses import repo_name
from optio.domain.pulls import PullState
from optio.domain.runs import ENDED, Kind
from optio.domain.values import Money, Record

_DAY, _SPENDERS = cast(Spend.created_at, Date), (Spend.repo_url, Spend.agent_type, Spend.definition_id)
_SUMS = (
    select(
        _DAY.label("day"),
        *_SPENDERS,
        func.coalesce(func.sum(Spend.cost_usd), 0).label("cost_usd"),
        func.count().filter(Spend.cost_usd.is_(None)).label("unpriced"),
    )
    .where(Spend.workspace_id == bindparam("workspace"), Spend.created_at >= bindparam("since"))
    .group_by(func.grouping_sets(_DAY, tuple_(*_SPENDERS)))
)
_PULLS_ENDED = select(
    func.count().filter(Run.pr_state == PullState.MERGED),
    func.count().filter(Run.pr_state == PullState.CLOSED),
).where(
    Run.workspace_id == bindparam("workspace"),
    Run.kind == Kind.REPO_TASK,
    Run.state.in_(ENDED),
    Run.created_at >= bindparam("since"),
)
_NAMES = select(Definition.id, Definition.name).where(Definition.workspace_id == bindparam("workspace"))


class Share(Record):
    key: str | None
    """A repo's URL, an agent type or a definition's id. Null for work that has none."""
    name: str | None
    cost_usd: Money


class Day(Record):
    day: date
    cost_usd: Money


class Costs(Record):
    total_usd: Money
    unpriced_calls: int
    """Calls to models with no known price, which are in no sum."""
    merged_pulls: int
    closed_pulls: int
    """Closed without a merge."""
    merge_rate: float | None
    """Of the pull requests that were merged or closed."""
    cost_per_merged_pull_usd: Money | None
    """All that repo tasks spent, failures and reviews too, over the pull requests merged."""
    by_day: list[Day]
    by_repo: list[Share]
    by_agent: list[Share]
    by_definition: list[Share]


async def of_last(db: Database, caller: Caller, days: int) -> Costs:
    first = datetime.now(UTC).date() - timedelta(days - 1)
    scope = {"workspace": caller.workspace_id, "since": datetime.combine(first, time(), UTC)}
    sums, [(merged, closed)], named = await asyncio.gather(
        db.execute(_SUMS, scope), db.execute(_PULLS_ENDED, scope), db.execute(_NAMES, scope)
    )
    rows, names = [row for row in sums if not row.day], {str(row.id): row.name for row in named}
    by_day, by_repo = _totals([row for row in sums if row.day], "day"), _totals(rows, "repo_url")
    on_repos = sum((cost for url, cost in by_repo.items() if url), Decimal(0))
    return Costs(
        total_usd=sum(by_day.values(), Decimal(0)),
        unpriced_calls=sum(row.unpriced for row in rows),
        merged_pulls=merged,
        closed_pulls=closed,
        merge_rate=merged / (merged + closed) if merged or closed else None,
        cost_per_merged_pull_usd=round(on_repos / merged, 6) if merged else None,
        by_day=[Day(day=day, cost_usd=by_day[day]) for day in (first + timedelta(n) for n in range(days))],
        by_repo=_shares(by_repo, repo_name),
        by_agent=_shares(_totals(rows, "agent_type"), str),
        by_definition=_shares(_totals(rows, "definition_id"), lambda key: names.get(key, "A deleted task")),
    )


def _totals(rows: Sequence[Any], facet: str) -> dict[Any, Decimal]:
    totals = defaultdict[Any, Decimal](Decimal)
    for row in rows:
        totals[getattr(row, facet)] += row.cost_usd
    return totals


def _shares(totals: dict[Any, Decimal], name: Callable[[str], str]) -> list[Share]:
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return [Share(key=key and str(key), name=key and name(str(key)), cost_usd=cost) for key, cost in ranked]
