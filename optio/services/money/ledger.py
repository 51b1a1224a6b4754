"""What runs have spent."""

from decimal import Decimal
from uuid import UUID, uuid5

from sqlalchemy import case, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db import runs
from optio.db.database import Database, Queries
from optio.db.tables import Agent, Run, Spend, Turn
from optio.domain.agents import Report
from optio.domain.runs import Attention, Kind, TaskType
from optio.domain.staff import OVER_BUDGET
from optio.domain.turns import Outcome, held
from optio.domain.usage import Usage
from optio.domain.values import dollars
from optio.services.money import budgets, open_calls

# With no known price, a million tokens count against a budget at about what the largest models cost.
_FRESH_USD, _CACHED_USD, _OUTPUT_USD = 10, 1, 50
_ASSUMED_COST = (
    (Spend.input_tokens - Spend.cache_read_tokens) * _FRESH_USD
    + Spend.cache_read_tokens * _CACHED_USD
    + Spend.output_tokens * _OUTPUT_USD
) * Decimal("0.000001")
_COUNTED = func.coalesce(Spend.cost_usd, _ASSUMED_COST)
_LIKELY_OUTPUT_TOKENS = 2000


def likely_cost(input_tokens: int) -> Decimal:
    """Of a call that has not been answered yet."""
    return (input_tokens * _FRESH_USD + _LIKELY_OUTPUT_TOKENS * _OUTPUT_USD) * Decimal("0.000001")


async def charge(db: Database, call_id: UUID, turn: Turn, run: Run, usage: Usage) -> None:
    """A repeat with the same `call_id` changes nothing."""
    spender = {"workspace_id": run.workspace_id, "repo_url": run.repo_url, "agent_type": run.agent_type}
    row = vars(usage) | spender | {"id": call_id, "run_id": run.id, "turn_id": turn.id}
    # One unknown price makes the total unknown.
    cost_so_far = case((Run.input_tokens.is_(None), 0), else_=Run.cost_usd)
    totals = update(Run).values(
        cost_usd=None if usage.cost_usd is None else cost_so_far + usage.cost_usd,
        input_tokens=func.coalesce(Run.input_tokens, 0) + usage.input_tokens,
        output_tokens=func.coalesce(Run.output_tokens, 0) + usage.output_tokens,
    )
    async with db.transaction() as tx:
        paying, definition_id = await payer(tx, run), await _definition_behind(tx, run)
        recording = insert(Spend).on_conflict_do_nothing().returning(_COUNTED)
        if (amount := await tx.value(recording, definition_id=definition_id, **row)) is not None:
            if paying is not run:
                await tx.execute(totals.where(Run.id == paying.id))
            await tx.execute(totals.where(Run.id == run.id).values(model_used=usage.model))
            await budgets.count(tx, run, definition_id, amount)
            if run.kind is Kind.APP_TASK:
                agent = update(Agent).where(Agent.lane == run.lane)
                await tx.execute(agent.values(spent_usd=Agent.spent_usd + amount))
        await open_calls.remove(tx, call_id)


async def payer(db: Queries, run: Run) -> Run:
    """The task whose total and budget take in what the run spends."""
    return await runs.get(db, run.parent_task_id) if run.assessment and run.parent_task_id else run


async def _definition_behind(db: Queries, run: Run) -> UUID | None:
    """Subtasks and reviews count against the definition of the task that they descend from."""
    while run.parent_task_id:
        run = await runs.get(db, run.parent_task_id)
    return run.definition_id


async def charge_reported(db: Database, turn: Turn, run: Run, report: Report) -> None:
    """For a turn whose calls did not pass the gateway. A repeat changes nothing."""
    for position, usage in enumerate(report.usage):
        await charge(db, uuid5(turn.id, str(position)), turn, run, usage)


def has_unknown_price(run: Run) -> bool:
    return run.cost_usd is None and run.input_tokens is not None


async def counted(db: Queries, run: Run) -> Decimal:
    """What counts against the run's budget."""
    if not has_unknown_price(run):
        return run.cost_usd or Decimal(0)
    reviews = select(Run.id).where(Run.parent_task_id == run.id, Run.task_type == TaskType.REVIEW)
    total = select(func.sum(_COUNTED)).where(Spend.run_id.in_(reviews.union(select(literal(run.id)))))
    return await db.value(total) or Decimal(0)


async def overspent(db: Queries, run: Run) -> Outcome | None:
    """How the run's turn must end, if its own budget or a monthly one has nothing left."""
    if refusal := await budgets.refusal(db, run, await _definition_behind(db, run)):
        return held(Attention.OVER_BUDGET, refusal)
    run = await payer(db, run)
    is_spent = select(Agent.spent_usd >= Agent.budget_usd).where(Agent.lane == run.lane)
    if run.kind is Kind.APP_TASK and await db.value(is_spent):
        return held(Attention.OVER_BUDGET, OVER_BUDGET)
    if not run.budget_usd or await counted(db, run) < run.budget_usd:
        return None
    message = f"The task has spent its budget of ${dollars(run.budget_usd)}. Resume it with a larger one."
    if has_unknown_price(run):
        message += " A model with no known price is counted at the price of the largest models."
    return held(Attention.OVER_BUDGET, message)
