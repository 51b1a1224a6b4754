"""Reading runs, and the one way to change a run's state."""

import logging
from functools import cache
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Text, bindparam, delete, func, insert, literal_column, select, update
from sqlalchemy.sql.dml import ReturningUpdate

from optio.db import events, feed, notices, outbox
from optio.db.database import Queries, Transaction
from optio.db.tables import Log, Run, SavedWork, Turn
from optio.domain.errors import Conflict, NotFound, WrongState
from optio.domain.notices import occasion_of
from optio.domain.pulls import PullState
from optio.domain.runs import ENDED, WATCHED, WORKING, Kind, Move, State
from optio.domain.text import cut, plain

log = logging.getLogger(__name__)

MAX_MESSAGE = 4000

VERSION = literal_column("runs.id || '/' || runs.xmin", Text).label("version")
"""PostgreSQL gives a row a new `xmin` with every change."""

IS_UNFINISHED = Run.state.in_(sorted(set(State) - ENDED))
IS_WATCHED = Run.state.in_(WATCHED) & (Run.pr_state == PullState.OPEN)
_BY_ID = select(Run).where(Run.id == bindparam("id"))
_LOCKED = _BY_ID.with_for_update(key_share=True)
_CREATE = insert(Run).returning(Run)
_NOW = func.clock_timestamp()
_AMEND = update(Run).where(Run.id == bindparam("run"), Run.attempt == bindparam("in_attempt"))
_NOTE_ACTIVITY = _AMEND.values(last_activity_at=_NOW)


async def find(db: Queries, run_id: UUID, *, lock: bool = False) -> Run | None:
    """A transaction that locks both a run and its turn takes the run first."""
    return await db.first(_LOCKED if lock else _BY_ID, id=run_id)


async def get(db: Queries, run_id: UUID, workspace_id: UUID | None = None, *, lock: bool = False) -> Run:
    run = await find(db, run_id, lock=lock)
    if not run or workspace_id not in (None, run.workspace_id):
        raise NotFound("There is no task with that id.")
    return run


async def create(tx: Transaction, move: Move | None, **columns: Any) -> Run:
    """With no move, it stays pending."""
    run = await tx.one(_CREATE, state=State.PENDING, **columns)
    await events.add(tx, run, "created", title=run.title)
    return await transition(tx, run, move, user_id=run.created_by) if move else run


async def transition(
    tx: Transaction, run: Run, move: Move, *, user_id: UUID | None = None, **changes: Any
) -> Run:
    """Compare-and-set on the state and attempt that `run` was read with."""
    if not move.allowed_from(run.state):
        raise WrongState(f"A task that is {run.state} cannot become {move.to}.")
    message = fit_message(move.message)
    columns = _on_entering(move, message) | changes
    stamped = tuple(name for name, value in columns.items() if value is _NOW)
    given = {name: value for name, value in columns.items() if value is not _NOW}
    moved = await tx.first(_moving(stamped), run=run.id, was=run.state, in_attempt=run.attempt, **given)
    if not moved:
        raise Conflict("The task has just changed. Look at it again.")
    await events.add_move(tx, moved, run.state, move.trigger, message, user_id)
    if move.to is State.QUEUED or (move.to in ENDED and run.definition_id):  # a tick may be held behind it
        tx.hint(feed.QUEUE)
    if run.repo_url and move.to not in (*WORKING, State.QUEUED):
        tx.hint(feed.DEPENDENCIES)
    if move.to is State.COMPLETED:
        await tx.execute(delete(SavedWork).where(SavedWork.run_id == run.id))
    ends_a_watch = run.pr_state is PullState.OPEN and move.to not in (*WATCHED, *WORKING, State.COMPLETED)
    ends_a_wait = run.kind is Kind.APP_TASK and (move.to in ENDED or moved.attempt != run.attempt)
    if move.to is State.PROVISIONING or ends_a_watch or ends_a_wait:
        await outbox.add(tx, run.id, run.attempt)
    occasion = occasion_of(move, is_merged=moved.pr_state is PullState.MERGED)
    if occasion and not run.assessment:  # a review's trouble shows on its task
        await notices.add(tx, moved, occasion)
    log.info("%s to %s, by %s", run.state, move.to, move.trigger, extra={"run_id": run.id})
    if run.blocks_parent and run.parent_task_id and move.to not in WORKING:
        await outbox.add_if_watching(tx, run.parent_task_id)
    return moved


async def amend(db: Queries, run: Run, **changes: Any) -> None:
    """Change anything but the state, unless the attempt is over."""
    await db.execute(_AMEND, {"run": run.id, "in_attempt": run.attempt, **changes})


async def note_activity(db: Queries, run: Run) -> None:
    await db.execute(_NOTE_ACTIVITY, {"run": run.id, "in_attempt": run.attempt})


async def purge(tx: Transaction, *which: ColumnElement[bool]) -> None:
    """Delete these runs with their logs, except those whose turn is still to be closed."""
    is_closed = ~select(Turn.id).where(Turn.run_id == Run.id, Turn.ended_at.is_(None)).exists()
    gone = delete(Run).where(*which, is_closed).returning(Run.id).cte()
    await tx.execute(delete(Log).where(Log.run_id.in_(select(gone.c.id))))


def fit_message(message: str | None) -> str | None:
    return message and cut(plain(message), MAX_MESSAGE)


@cache
def _moving(stamped: tuple[str, ...]) -> ReturningUpdate[Run]:
    """Built once, because building a statement takes longer than running it."""
    return _AMEND.where(Run.state == bindparam("was")).values(dict.fromkeys(stamped, _NOW)).returning(Run)


def _on_entering(move: Move, message: str | None) -> dict[str, Any]:
    changes: dict[str, Any] = {
        "state": move.to,
        "attention_reason": move.trigger if move.to is State.NEEDS_ATTENTION else None,
        "error_message": message if move.to in (State.NEEDS_ATTENTION, State.FAILED) else None,
        "completed_at": _NOW if move.to in ENDED else None,
        "not_before": None,
        "held_by": None,
        "cleared_at": None,
        "activity_substate": "active",
    }
    if move.to is State.QUEUED:
        changes |= {"queued_at": _NOW, "started_at": None, "result_summary": None, "sandbox_id": None}
    if move.to is State.COMPLETED:
        changes["worktree_state"] = "removed"
    if move.to is State.RUNNING:
        changes |= {"started_at": _NOW, "last_activity_at": _NOW}
    return changes
