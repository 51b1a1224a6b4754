"""What is particular to an app task's turns: its plan, what it is told, and an agent that cannot run."""

from datetime import timedelta

from sqlalchemy import func, select

from optio.db import runs, turns
from optio.db.database import Database, Queries, Transaction
from optio.db.tables import HAS_LOOSE_ENDS, Agent, Comment, Run, Turn, User
from optio.domain.runs import WORKING, Attention, Kind, Move, State, ask_a_person
from optio.domain.staff import AgentStatus
from optio.domain.turns import STOPPED, held
from optio.services.accounts import agents
from optio.services.apps import links
from optio.services.runs import comments

LAST_WORDS = timedelta(seconds=30)
"""How long an agent has to end its turn once it has marked its task done."""

_LINGERING = (
    select(Turn.id, (Run.completed_at + LAST_WORDS - func.now()).label("time_left"))
    .join(Run)
    .where(turns.IS_LIVE, Turn.stopped.is_(None), Turn.kind == Kind.APP_TASK, Run.state == State.COMPLETED)
)
_IS_UNAVAILABLE = Agent.status.is_distinct_from(AgentStatus.ACTIVE)
_WITH_AGENT = select(Run.id).outerjoin(Agent, Agent.lane == Run.lane).where(Run.kind == Kind.APP_TASK)
_WAITING_IN_VAIN = _WITH_AGENT.where(
    HAS_LOOSE_ENDS,
    Run.state.in_([State.QUEUED, State.PROVISIONING]),
    _IS_UNAVAILABLE | (Agent.spent_usd >= Agent.budget_usd),
)
_TO_BE_STOPPED = _WITH_AGENT.join(Turn, Turn.run_id == Run.id).where(
    turns.IS_LIVE, Turn.stopped.is_(None), _IS_UNAVAILABLE
)
_STRANDED = _WAITING_IN_VAIN.union(_TO_BE_STOPPED)


async def agent_of(db: Queries, run: Run) -> Agent | None:
    return await db.first(select(Agent).where(Agent.lane == run.lane))


async def stranded(tx: Transaction, run: Run) -> Move:
    reason = agents.refusal(await agent_of(tx, run)) or "The agent couldn't be started right now."
    return ask_a_person(Attention.AGENT_UNAVAILABLE, reason)


async def block_stranded(db: Database) -> None:
    """Block the tasks that wait for an agent that cannot run, and stop one that was paused or let go."""
    found = await db.values(_STRANDED)
    for run_id in found:
        async with db.transaction() as tx:
            run = await runs.get(tx, run_id, lock=True)
            move = await stranded(tx, run)
            if run.state in (State.QUEUED, *WORKING):
                await runs.transition(tx, run, move)
            if turn := await turns.live_of(tx, run.id):
                await turns.stop(tx, turn.id, held(Attention.AGENT_UNAVAILABLE, move.message or ""))


async def stop_lingering(db: Queries) -> float | None:
    """A task that is done cannot be cancelled, so this ends its agent. Returns the seconds until the next."""
    waits = []
    for turn in await db.execute(_LINGERING):
        if turn.time_left > timedelta():
            waits.append(turn.time_left.total_seconds())
        else:
            await turns.stop(db, turn.id, STOPPED)
    return min(waits, default=None)


async def with_replies(tx: Transaction, run: Run, feedback: str) -> str:
    """The feedback, after what people have written since the agent's last turn began."""
    told = select(func.max(Turn.created_at)).where(
        Turn.run_id == run.id, Turn.attempt == run.attempt, Turn.started_at.is_not(None)
    )
    since = func.coalesce(told.scalar_subquery(), run.created_at)
    new = select(User.display_name, Comment.content).join(User, User.id == Comment.user_id)
    new = new.where(Comment.run_id == run.id, Comment.created_at > since).order_by(Comment.created_at)
    replies = [f"{row.display_name} wrote on this task:\n{row.content}" for row in await tx.execute(new)]
    return "\n\n".join([*replies, feedback])


async def keep_answer(tx: Transaction, run: Run, turn: Turn) -> None:
    """The final answer of a turn that went well stands as the agent's comment, if it wrote none."""
    agent_id = (await links.of_run(tx, run)).agent_id
    own = (Comment.run_id == run.id) & (Comment.agent_id == agent_id) & (Comment.created_at > turn.created_at)
    if turn.report.answer and not await tx.value(select(Comment.id).where(own).limit(1)):
        await comments.add_as(tx, run, turn.report.answer, agent_id=agent_id)
