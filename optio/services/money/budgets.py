"""Monthly budgets: of a workspace, of an agent type, and of a definition. Months are UTC's."""

from decimal import Decimal
from uuid import UUID

from sqlalchemy import Date, Text, case, cast, func, literal, select
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Queries, Transaction
from optio.db.tables import MonthlyBudget, Run
from optio.domain.access import Caller
from optio.domain.agents import AgentChoice, AgentName
from optio.domain.errors import Invalid
from optio.domain.values import Budget, Money, Record
from optio.services.automation import definitions

WORKSPACE = "workspace"

_THIS_MONTH = cast(func.date_trunc("month", func.now()), Date)
SPENT = case((MonthlyBudget.month == _THIS_MONTH, MonthlyBudget.spent_usd), else_=0)
_KEY = ["workspace_id", "subject"]

_IS_RUNS_OWN = MonthlyBudget.subject.in_([literal(WORKSPACE), Run.agent_type, cast(Run.definition_id, Text)])
_EXHAUSTED = select(MonthlyBudget.subject).where(MonthlyBudget.monthly_usd <= SPENT).limit(1)

SPENT_BY_RUN = _EXHAUSTED.where(
    MonthlyBudget.workspace_id == Run.workspace_id, _IS_RUNS_OWN | Run.parent_task_id.is_not(None)
).scalar_subquery()
"""In a query of runs: the subject of a budget that has nothing left, and may cover the run."""


class Limit(Record):
    """With neither an agent type nor a definition, it is the workspace's."""

    agent_type: AgentChoice | None = None
    definition_id: UUID | None = None
    monthly_usd: Budget | None
    """Null for no limit."""


class Standing(Limit):
    spent_usd: Money


def _subjects(run: Run, definition_id: UUID | None) -> list[str]:
    return [str(subject) for subject in (WORKSPACE, run.agent_type, definition_id) if subject]


async def refusal(db: Queries, run: Run, definition_id: UUID | None) -> str | None:
    """Why the run may spend no more this month."""
    covers = MonthlyBudget.subject.in_(_subjects(run, definition_id))
    subject = await db.value(_EXHAUSTED.where(MonthlyBudget.workspace_id == run.workspace_id, covers))
    if not subject:
        return None
    whose = {WORKSPACE: "The workspace", str(definition_id): "Its definition"}.get(subject, subject)
    return f"{whose} has spent this month's budget. Raise it with `optio budget set`, then resume the task."


async def count(tx: Transaction, run: Run, definition_id: UUID | None, amount: Decimal) -> None:
    row = {"workspace_id": run.workspace_id, "month": _THIS_MONTH, "spent_usd": amount}
    added = insert(MonthlyBudget).values([row | {"subject": each} for each in _subjects(run, definition_id)])
    grown = {"month": _THIS_MONTH, "spent_usd": SPENT + amount}
    await tx.execute(added.on_conflict_do_update(index_elements=_KEY, set_=grown))


async def set_limit(db: Queries, caller: Caller, limit: Limit) -> None:
    if limit.agent_type and limit.definition_id:
        raise Invalid("A budget is for an agentType or for a definitionId, not both.")
    if limit.definition_id:
        await definitions.get(db, caller, limit.definition_id)
    row = insert(MonthlyBudget).values(
        workspace_id=caller.workspace_id,
        subject=str(limit.agent_type or limit.definition_id or WORKSPACE),
        monthly_usd=limit.monthly_usd,
        month=_THIS_MONTH,
        spent_usd=0,
    )
    await db.execute(row.on_conflict_do_update(index_elements=_KEY, set_={"monthly_usd": limit.monthly_usd}))


async def listing(db: Queries, caller: Caller) -> list[Standing]:
    """Of whatever has a limit, or has spent something this month."""
    own = select(MonthlyBudget.subject, MonthlyBudget.monthly_usd, SPENT.label("spent_usd")).where(
        MonthlyBudget.workspace_id == caller.workspace_id,
        MonthlyBudget.monthly_usd.is_not(None) | (SPENT > 0),
    )
    return [
        Standing(
            agent_type=row.subject if row.subject in list(AgentName) else None,
            definition_id=None if row.subject in (WORKSPACE, *AgentName) else row.subject,
            monthly_usd=row.monthly_usd,
            spent_usd=row.spent_usd,
        )
        for row in await db.execute(own.order_by(SPENT.desc(), MonthlyBudget.subject.desc()))
    ]
