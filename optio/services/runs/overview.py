"""What the lists show at a glance. No query here grows with the number of finished runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import func, select, text, true

from optio.db.database import Queries
from optio.db.runs import IS_UNFINISHED
from optio.db.tables import App, Definition, Run, Trigger
from optio.domain.access import Caller
from optio.domain.runs import State

RECENT_RUNS = 12


async def unfinished(db: Queries, caller: Caller, kind: str) -> dict[State, int]:
    counts = select(Run.state, func.count().label("runs")).where(
        Run.workspace_id == caller.workspace_id, Run.kind == kind, IS_UNFINISHED
    )
    return {row.state: row.runs for row in await db.execute(counts.group_by(Run.state))}


async def has_apps(db: Queries, caller: Caller) -> bool:
    """An archived one counts, because its tasks remain."""
    return await db.value(select(App.id).where(App.workspace_id == caller.workspace_id).limit(1)) is not None


async def tasks_by_open_pull(db: Queries, caller: Caller) -> dict[str, UUID]:
    own = select(Run.pr_url, Run.id).where(Run.workspace_id == caller.workspace_id, text("pr_state = 'open'"))
    return {row.pr_url: row.id for row in await db.execute(own)}


async def recent_runs(db: Queries, definitions: Sequence[Definition]) -> dict[UUID, list[Any]]:
    """Of each definition, oldest first."""
    latest = (
        select(Run.id, Run.definition_id, Run.kind, Run.state, Run.created_at)
        .where(Run.definition_id == Definition.id)
        .order_by(Run.created_at.desc(), Run.id.desc())
        .limit(RECENT_RUNS)
        .lateral()
    )
    each = select(latest).select_from(Definition).join(latest, true())
    found = defaultdict(list)
    for run in await db.execute(each.where(_among(definitions)).order_by(latest.c.created_at)):
        found[run.definition_id].append(run)
    return found


async def triggers(db: Queries, definitions: Sequence[Definition]) -> dict[UUID, list[Trigger]]:
    found = defaultdict(list)
    each = select(Trigger).join(Definition).where(_among(definitions))
    for trigger in await db.all(each.order_by(Trigger.created_at)):
        found[trigger.definition_id].append(trigger)
    return found


def _among(definitions: Sequence[Definition]) -> Any:
    return Definition.id.in_([definition.id for definition in definitions])
