"""Tasks that wait for others. Steps are a chain of these."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, delete, or_, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import aliased

from optio.db import feed, runs
from optio.db.database import Database, Lock, Queries, Transaction
from optio.db.tables import Dependency, Run
from optio.domain.errors import Invalid, NotFound
from optio.domain.pulls import PullState
from optio.domain.runs import Attention, Kind, Move, State, TaskType

_Other = aliased(Run)
_IS_DEAD = _Other.state.in_([State.FAILED, State.CANCELLED])
_IS_MET = (_Other.state == State.COMPLETED) | (
    _Other.pr_number.is_not(None) & ~_IS_DEAD & ~Dependency.until_completed
)

Related = list[Any]


def _has(which: ColumnElement[bool]) -> ColumnElement[bool]:
    edges = select(Dependency.id).join(_Other, _Other.id == Dependency.depends_on_id)
    return edges.where(Dependency.run_id == Run.id, which).exists()


async def of(db: Queries, run: Run, *which: ColumnElement[bool]) -> Related:
    edges = select(_Other.id, _Other.title, _Other.state, Dependency.id.label("dependency_id"))
    edges = edges.join(Dependency, _Other.id == Dependency.depends_on_id).where(Dependency.run_id == run.id)
    return await db.execute(edges.where(*which).order_by(_Other.created_at))


async def unmet(db: Queries, run: Run) -> Related:
    return await of(db, run, ~_IS_MET)


async def dependents(db: Queries, run: Run) -> Related:
    edges = select(Run.id, Run.title, Run.state, Dependency.id.label("dependency_id"))
    edges = edges.join(Dependency, Run.id == Dependency.run_id).where(Dependency.depends_on_id == run.id)
    return await db.execute(edges.order_by(Run.created_at))


async def link(tx: Transaction, run: Run, others: Collection[UUID], *, until_completed: bool = False) -> None:
    """Only a task that others already depend on can close a cycle, and that needs the admission lock."""
    own = select(Run.id).where(
        Run.workspace_id == run.workspace_id, Run.repo_url.is_not(None), Run.id.in_(others)
    )
    if unknown := set(others) - set(await tx.values(own)):
        raise Invalid(f"dependsOn: there is no repo task with the id {min(unknown)}.")
    reached = select(Run.id).where(Run.id.in_(others)).cte(recursive=True)
    reached = reached.union(select(Dependency.depends_on_id).join(reached, Dependency.run_id == reached.c.id))
    if await tx.value(select(reached.c.id).where(reached.c.id == run.id)):
        raise Invalid("dependsOn: that would make the task wait for itself.")
    edges = [
        {"run_id": run.id, "depends_on_id": other, "until_completed": until_completed} for other in others
    ]
    await tx.execute(insert(Dependency).values(edges).on_conflict_do_nothing())
    tx.hint(feed.DEPENDENCIES)


async def add(tx: Transaction, workspace_id: UUID, run_id: UUID, others: Collection[UUID]) -> None:
    """A task that has started waits for them only if it is retried."""
    await tx.lock(Lock.ADMISSION)
    run = await runs.get(tx, run_id, workspace_id, lock=True)
    if run.kind is not Kind.REPO_TASK:
        raise Invalid("Only a repo task can depend on others.")
    await link(tx, run, others)
    if run.state is State.QUEUED and await unmet(tx, run):
        await runs.transition(tx, run, Move(State.WAITING_ON_DEPS, "dependency_added"))


async def remove(db: Queries, run: Run, other: UUID) -> None:
    edge = delete(Dependency).where(Dependency.run_id == run.id, Dependency.depends_on_id == other)
    if not await db.value(edge.returning(Dependency.id)):
        raise NotFound("The task does not depend on that one.")
    db.hint(feed.DEPENDENCIES)


_STEP = aliased(Run)
_STEPS = select(_STEP.id).where(_STEP.parent_task_id == Run.id, _STEP.task_type == TaskType.STEP)
_WAITING = Run.state == State.WAITING_ON_DEPS
_DUE = {
    Move(State.FAILED, "dependency_failed", "A task that it depends on failed or was cancelled."): (
        _WAITING & _has(_IS_DEAD)
    ),
    Move(State.QUEUED, "dependencies_met"): _WAITING & ~_has(~_IS_MET),
    # A parent that is at work, or has a pull request of its own, ends in its own way.
    Move(State.COMPLETED, "steps_completed"): (
        (Run.state == State.NEEDS_ATTENTION)
        & (Run.attention_reason == Attention.NO_CHANGE)
        & Run.pr_state.is_distinct_from(PullState.OPEN)
        & _STEPS.exists()
        & ~_STEPS.where(_STEP.state != State.COMPLETED).exists()
    ),
}
_ANY_DUE = select(Run.id).where(or_(*_DUE.values())).limit(1)


async def advance(db: Database) -> float | None:
    """Move on every task whose wait is over. Returns 0 if that may have ended others' waits."""
    if not await db.value(_ANY_DUE):
        return None
    async with db.transaction() as tx:
        await tx.lock(Lock.ADMISSION)
        for move, is_due in _DUE.items():
            for run in await tx.all(select(Run).where(is_due).with_for_update(key_share=True, of=Run)):
                await runs.transition(tx, run, move)
    return 0
