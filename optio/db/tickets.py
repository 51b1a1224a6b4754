"""Which issue has which task."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from sqlalchemy import ColumnElement, Integer, cast, func, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Queries, Transaction
from optio.db.tables import IssueWatch, Run, Ticket
from optio.domain.addresses import GitPlatform
from optio.domain.runs import State

WATCHES = "issue_watches"
"""The hint that a repo's issues, or what is wanted of them, may have changed."""
OWED = "tickets_owed"
"""The hint that an issue is owed a comment."""


@dataclass(frozen=True)
class Tracker:
    """One repo's issues, as one workspace has them."""

    workspace_id: UUID
    repo_url: str
    platform: GitPlatform
    lane: str


@dataclass(frozen=True)
class Taker:
    """Both are None once the task is deleted."""

    task_id: UUID | None
    state: State | None


async def takers(db: Queries, tracker: Tracker, numbers: Collection[int]) -> dict[int, Taker]:
    """The latest task of each of these issues that has had one."""
    await adopt(db, Run.lane == tracker.lane)
    own = (
        select(Ticket.number, Run.id, Run.state)
        .outerjoin(Run)
        .where(Ticket.workspace_id == tracker.workspace_id, Ticket.repo_url == tracker.repo_url)
        .where(Ticket.number.in_(numbers))
    )
    return {row.number: Taker(row.id, row.state) for row in await db.execute(own.order_by(Ticket.id))}


async def lock(tx: Transaction, tracker: Tracker, number: int) -> Taker | None:
    """Whoever gives an issue a task holds this lock, and takes it before any other."""
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtext(tracker.lane), cast(number, Integer))))
    return (await takers(tx, tracker, [number])).get(number)


async def add(tx: Transaction, tracker: Tracker, number: int, run_id: UUID, label: str | None = None) -> None:
    where = {"workspace_id": tracker.workspace_id, "repo_url": tracker.repo_url, "number": number}
    await tx.execute(
        insert(Ticket).values(
            **where, git_platform=tracker.platform, run_id=run_id, label=label, owes_link=True
        )
    )
    tx.hint(OWED)


async def adopt(db: Queries, *which: ColumnElement[bool]) -> None:
    """Note the tasks that were submitted with a `ticketSource` and `ticketExternalId` of their own."""
    unnoted = select(
        Run.workspace_id, Run.repo_url, Run.git_platform, cast(Run.ticket_external_id, Integer), Run.id
    ).where(
        *which,
        Run.ticket_external_id.regexp_match("^[1-9][0-9]{0,8}$"),
        func.lower(Run.ticket_source) == Run.git_platform,
        ~select(Ticket.id).where(Ticket.run_id == Run.id).exists(),
    )
    columns = ["workspace_id", "repo_url", "git_platform", "number", "run_id"]
    await db.execute(
        insert(Ticket).from_select(columns, unnoted.order_by(Run.created_at)).on_conflict_do_nothing()
    )


async def look_again(tx: Transaction, lanes: Collection[str]) -> None:
    await tx.execute(update(IssueWatch).where(IssueWatch.lane.in_(lanes)).values(due_at=func.now()))
    tx.hint(WATCHES)


async def refusals(db: Queries, tracker: Tracker) -> dict[str, str]:
    return await db.value(select(IssueWatch.refusals).where(IssueWatch.lane == tracker.lane)) or {}
