"""Getting a task moving again. Each takes a run that the transaction has locked."""

from uuid import UUID

from optio.db import feed, runs
from optio.db.database import Transaction
from optio.db.tables import Run
from optio.domain.access import Caller
from optio.domain.errors import Invalid, WrongState
from optio.domain.feedback import as_data
from optio.domain.pull_memory import briefed
from optio.domain.runs import WATCHED, State
from optio.services.runs import tasks
from optio.services.runs.instructing import require_instructor


async def force_restart(tx: Transaction, run: Run, caller: Caller, prompt: str | None) -> Run:
    """A retry whose agent is told how things stand."""
    if run.state not in WATCHED:
        raise WrongState(f"A task that is {run.state} cannot be restarted.")
    if prompt:
        await require_instructor(tx, caller, run)
    restarted = await tasks.retry(tx, run, caller.user_id, "force_restart")
    await runs.amend(tx, restarted, feedback=briefed(prompt or _how_things_stand(run), run.pr_memory))
    return restarted


async def run_now(tx: Transaction, run: Run, _user_id: UUID) -> Run:
    if run.state is not State.QUEUED:
        raise Invalid(f"Only a queued task can be run now. This one is {run.state}.")
    await runs.amend(tx, run, not_before=None)
    tx.hint(feed.QUEUE)
    return run


def _how_things_stand(run: Run) -> str:
    parts = ["This task was worked on before. See how things stand, and finish it."]
    if run.pr_url:
        parts.append(f"Its pull request is {run.pr_url}, and what was pushed is on your branch.")
    if run.error_message:
        parts.append(f"It stopped for this reason:\n{as_data(run.error_message, runs.MAX_MESSAGE)}")
    return "\n\n".join(parts)
