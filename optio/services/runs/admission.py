"""Admits the best queued runs that fit every limit, and reserves each a place in a sandbox."""

from collections.abc import Callable
from decimal import Decimal
from uuid import UUID, uuid4

from sqlalchemy import bindparam, func, insert, select

from optio.agent_types import AGENT_TYPES
from optio.db import feed, queue, runs
from optio.db.database import Database, Lock, Transaction
from optio.db.tables import Run, Turn
from optio.domain.agents import Recipe
from optio.domain.runs import Attention, Kind, Move, State, ask_a_person
from optio.domain.secrets import KEPT_BY_THE_GATEWAY
from optio.services.accounts import secrets
from optio.services.accounts.secrets import Reach
from optio.services.apps import turns as app_turns
from optio.services.automation import definitions
from optio.services.execution import placement, plans
from optio.services.runs import messages
from optio.settings import Settings

_LAST_LOG_SEQ = select(func.coalesce(func.max(Turn.log_seq), 0)).where(Turn.run_id == bindparam("of_run"))
_NEW_TURN = insert(Turn).values(log_seq=_LAST_LOG_SEQ.scalar_subquery())


def global_limits(settings: Settings) -> dict[Kind, int]:
    return dict.fromkeys(Kind, settings.max_workflow_concurrent) | {Kind.REPO_TASK: settings.max_concurrent}


class Admission:
    def __init__(self, db: Database, settings: Settings, begin: Callable[[UUID], None]) -> None:
        self._db, self._fitting, self._begin = db, queue.fitting(global_limits(settings)), begin
        self._default_budget = settings.default_budget_usd

    async def admit(self) -> float | None:
        """Returns the seconds until a delayed retry falls due."""
        async with self._db.transaction() as tx:
            await tx.lock(Lock.ADMISSION)
            fitting = await tx.all(self._fitting)
            admitted = [await _add_turn(tx, run, run.budget_usd or self._default_budget) for run in fitting]
            due_in_s = await queue.seconds_until_due(tx)
        for turn_id in filter(None, admitted):
            self._begin(turn_id)
        return due_in_s


async def _add_turn(tx: Transaction, run: Run, budget_usd: Decimal) -> UUID | None:
    is_app_task = run.kind is Kind.APP_TASK
    if not (plan := await plans.of_run(tx, run)):
        await runs.transition(
            tx, run, await app_turns.stranded(tx, run) if is_app_task else definitions.PAUSED
        )
        tx.hint(feed.QUEUE)
        return None
    if key_name := await _rejected_key(tx, run, plan.recipe):
        if is_app_task:  # someone is waiting for it, so it says why it cannot run
            why = f"The model's key was rejected. Ask an admin to set {key_name} again."
            await runs.transition(tx, run, ask_a_person(Attention.AGENT_UNAVAILABLE, why))
        else:
            await runs.amend(tx, run, held_by=key_name)
        tx.hint(feed.QUEUE)
        return None
    feedback = await messages.with_feedback(tx, run)
    if is_app_task and run.feedback and feedback:
        feedback = await app_turns.with_replies(tx, run, feedback)
    # No other turn has a shape that was just made up, so an app task shares its sandbox with none.
    shape = uuid4().hex if is_app_task else await plans.shape(tx, plan, Reach.of(run))
    sandbox_id = await placement.reserve(tx, run.lane, shape, plan)
    turn = {
        "id": (turn_id := uuid4()),
        "run_id": run.id,
        "attempt": run.attempt,
        "kind": run.kind,
        "lane": run.lane,
        "recipe": plan.recipe,
    }
    await tx.execute(_NEW_TURN, turn | {"of_run": run.id, "sandbox_id": sandbox_id})
    move = Move(State.PROVISIONING, "worker_pickup")
    await runs.transition(
        tx,
        run,
        move,
        sandbox_id=sandbox_id,
        agent_type=plan.recipe.agent_type,
        budget_usd=budget_usd,
        feedback=feedback,
    )
    return turn_id


async def _rejected_key(tx: Transaction, run: Run, recipe: Recipe) -> str | None:
    keys = await secrets.resolve(tx, Reach.of(run), KEPT_BY_THE_GATEWAY)
    needed = AGENT_TYPES[recipe.agent_type].credential(recipe, keys)
    return needed.name if needed and needed.name in keys and keys[needed.name].is_rejected else None
