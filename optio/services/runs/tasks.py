"""What people do to tasks."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID, uuid4

from pydantic import AliasChoices, Field
from sqlalchemy import delete, func, select, update

from optio.db import feed, logs, runs, turns
from optio.db.database import Lock, Transaction
from optio.db.tables import Run, SavedWork
from optio.domain.access import Caller
from optio.domain.addresses import parse_repo
from optio.domain.agents import AgentChoice, AgentName, require_command
from optio.domain.errors import Conflict, Forbidden, NotApplicable, WrongState
from optio.domain.feedback import as_data
from optio.domain.prompts import CARRY_ON, plan_approved
from optio.domain.pull_memory import after_a_person, briefed
from optio.domain.repos import RepoSettings, TaskOptions
from optio.domain.runs import (
    ENDED,
    FORCE_REDO,
    RESUMABLE,
    RETRYABLE,
    Attention,
    Kind,
    Move,
    State,
    TaskType,
    task_branch,
)
from optio.domain.text import first_line
from optio.domain.turns import STOPPED
from optio.domain.values import Branch, Budget, ModelName, Name, Priority, Prompt, RepoUrl, Retries, dollars
from optio.services.apps import guards
from optio.services.money import ledger
from optio.services.pulls import repos
from optio.services.runs import dependencies
from optio.services.runs.instructing import require_instructor, require_may_run_again

_SUBMITTED = Move(State.QUEUED, "task_submitted")


class NewRepoTask(TaskOptions):
    repo_url: RepoUrl
    prompt: Prompt
    title: Name | None = None
    """By default, the prompt's first line."""
    repo_branch: Branch | None = None
    """The base. By default, the repo's default branch."""
    agent_type: AgentChoice | None = None
    model: ModelName | None = Field(None, validation_alias=AliasChoices("model", "claudeModel"))
    priority: Priority = 100
    """Lower runs first."""
    max_retries: Retries = 3
    budget_usd: Budget | None = None
    metadata: dict[str, Any] | None = None
    ticket_source: Name | None = None
    ticket_external_id: Name | None = None
    depends_on: Annotated[list[UUID], Field(max_length=100)] = Field(default_factory=list)
    """It waits until each of these has a pull request, or has completed."""
    depends_on_task_id: UUID | None = None
    """One more."""


async def submit(
    tx: Transaction,
    workspace_id: UUID,
    user_id: UUID | None,
    new: NewRepoTask,
    move: Move | None = _SUBMITTED,
    **origin: Any,
) -> Run:
    repo = await repos.find(tx, workspace_id, new.repo_url)
    address, settings = parse_repo(new.repo_url), repo.settings if repo else RepoSettings()
    platform = repo.git_platform if repo else await repos.trusted_platform(tx, workspace_id, address)
    agent_type = new.agent_type or (AgentName.COMMAND if new.command else settings.default_agent_type)
    require_command(agent_type, new.command or settings.command)
    run_id = uuid4()
    run = await runs.create(
        tx,
        None,
        id=run_id,
        workspace_id=workspace_id,
        created_by=user_id,
        kind=Kind.REPO_TASK,
        lane=repos.lane_of(workspace_id, new.repo_url),
        title=new.title or first_line(new.prompt, 100),
        agent_type=agent_type,
        options=new.options,
        labels=new.metadata,
        git_platform=platform,
        repo_branch=new.repo_branch or (repo and repo.default_branch),
        prompt=new.prompt,
        repo_url=new.repo_url,
        priority=new.priority,
        max_retries=new.max_retries,
        budget_usd=new.budget_usd,
        ticket_source=new.ticket_source,
        ticket_external_id=new.ticket_external_id,
        **{"branch": task_branch(run_id)} | origin,
    )
    if others := {*new.depends_on, *filter(None, [new.depends_on_task_id])}:
        await dependencies.link(tx, run, others, until_completed=run.task_type is TaskType.STEP)
        move = move and await _once_free(tx, run, move)
    return await runs.transition(tx, run, move, user_id=user_id) if move else run


async def _once_free(tx: Transaction, run: Run, queueing: Move) -> Move:
    return replace(queueing, to=State.WAITING_ON_DEPS) if await dependencies.unmet(tx, run) else queueing


async def lock(tx: Transaction, caller: Caller, run_id: UUID) -> Run:
    """For an action. A review is locked after its task, as everywhere, since resuming it changes both."""
    if (run := await runs.get(tx, run_id, caller.workspace_id)).assessment and run.parent_task_id:
        await runs.get(tx, run.parent_task_id, lock=True)
    return await runs.get(tx, run_id, lock=True)


async def cancel(tx: Transaction, run: Run, user_id: UUID | None, trigger: str = "user_cancel") -> Run:
    """Like the other actions, it takes a run that the transaction has locked."""
    if run.kind is Kind.APP_TASK:
        await guards.before_cancel(tx, run, user_id)
    cancelled = await runs.transition(tx, run, Move(State.CANCELLED, trigger), user_id=user_id)
    await _stop_turn(tx, run)
    await cancel_reviews(tx, run)
    return cancelled


async def cancel_reviews(tx: Transaction, parent: Run) -> None:
    if parent.pr_number:
        reviews = select(Run).where(Run.parent_task_id == parent.id, Run.task_type == TaskType.REVIEW)
        for review in await tx.all(reviews.where(Run.state.not_in(ENDED)).with_for_update(key_share=True)):
            await cancel(tx, review, None, "review_outdated")


async def retry(tx: Transaction, run: Run, user_id: UUID | None, trigger: str = "user_retry") -> Run:
    """A new conversation, on whatever has been pushed."""
    _require(run, RETRYABLE, "retried")
    return await _begin_again(tx, run, Move(State.QUEUED, trigger), user_id)


async def resume(
    tx: Transaction, run: Run, caller: Caller, prompt: str | None, budget_usd: Decimal | None
) -> Run:
    """The same conversation, with the work as it was left."""
    _require(run, RESUMABLE, "resumed")
    if prompt:
        await require_instructor(tx, caller, run)
    reason = as_data(run.error_message or "", runs.MAX_MESSAGE)
    if not prompt and run.attention_reason != Attention.PLAN_READY:
        prompt = f"{CARRY_ON}\n\nThe task stopped for this reason:\n{reason}"
    return await continue_with(tx, run, caller.user_id, "user_resume", prompt, budget_usd)


async def continue_with(
    tx: Transaction,
    run: Run,
    user_id: UUID,
    trigger: str,
    feedback: str | None,
    budget_usd: Decimal | None = None,
) -> Run:
    await require_may_give_work(tx, run, user_id)
    payer = await ledger.payer(tx, run)
    budget_usd = budget_usd or payer.budget_usd
    if budget_usd and (spent := await ledger.counted(tx, payer)) >= budget_usd:
        raise Conflict(f"The task has spent ${dollars(spent)}. Resume it with a budgetUsd above that.")
    if payer is not run and budget_usd != payer.budget_usd:
        await runs.amend(tx, payer, budget_usd=budget_usd)
    if approves_plan := run.attention_reason == Attention.PLAN_READY:
        feedback = plan_approved(as_data(run.error_message or "", runs.MAX_MESSAGE), feedback)
    move = await _once_free(tx, run, Move(State.QUEUED, trigger))
    changes = {
        "feedback": briefed(feedback, run.pr_memory),
        "pr_memory": after_a_person(run.pr_memory),
        "budget_usd": budget_usd,
        "is_plan_approved": approves_plan or run.is_plan_approved,
        "mishaps": 0,
    }
    return await runs.transition(tx, run, move, user_id=user_id, **changes)


async def force_redo(tx: Transaction, run: Run, user_id: UUID) -> Run:
    """From nothing, on a new branch. The ledger keeps what was spent."""
    if run.assessment:
        raise NotApplicable("A review cannot be redone. Retry it, or ask for another.")
    await logs.discard(tx, run.id)
    pull = ["pr_url", "pr_number", "pr_state", "pr_checks_status", "pr_review_status", "pr_review_comments"]
    totals = ["cost_usd", "input_tokens", "output_tokens", "model_used"]
    cleared = dict.fromkeys([*pull, *totals, "pr_memory", "last_activity_at", "worktree_state"])
    branch = run.branch and task_branch(run.id, run.attempt + 1)
    return await _begin_again(tx, run, Move(State.QUEUED, FORCE_REDO), user_id, branch=branch, **cleared)


async def _begin_again(tx: Transaction, run: Run, move: Move, user_id: UUID | None, **changes: Any) -> Run:
    await require_may_give_work(tx, run, user_id)
    await _stop_turn(tx, run)
    await cancel_reviews(tx, run)
    await tx.execute(delete(SavedWork).where(SavedWork.run_id == run.id))
    fresh = {
        "attempt": run.attempt + 1,
        "retry_count": 0,
        "mishaps": 0,
        "session_id": None,
        "is_plan_approved": run.is_plan_approved and run.pr_number is not None and move.trigger != FORCE_REDO,
        "feedback": None if move.trigger == FORCE_REDO else briefed(None, run.pr_memory),
        "pr_memory": after_a_person(run.pr_memory),
    }
    move = await _once_free(tx, run, move)
    return await runs.transition(tx, run, move, user_id=user_id, **fresh | changes)


async def require_may_give_work(tx: Transaction, run: Run, user_id: UUID | None) -> None:
    if run.kind is Kind.APP_TASK:
        await guards.before_more_work(tx, run, user_id)
    elif user_id:
        await require_may_run_again(tx, user_id, run)


async def _stop_turn(tx: Transaction, run: Run) -> None:
    if turn := await turns.live_of(tx, run.id):
        await turns.stop(tx, turn.id, STOPPED)


def _require(run: Run, states: Collection[State], done: str) -> None:
    if run.state not in states:
        raise WrongState(f"A task that is {run.state} cannot be {done}.")


async def reorder(tx: Transaction, caller: Caller, ids: Sequence[UUID]) -> int:
    await tx.lock(Lock.ADMISSION)
    tx.hint(feed.QUEUE)
    own = update(Run).where(Run.workspace_id == caller.workspace_id, Run.id.in_(ids))
    return len(
        await tx.execute(own.values(priority=func.array_position(list(ids), Run.id)).returning(Run.id))
    )


async def for_each_in(
    tx: Transaction,
    caller: Caller,
    states: Collection[State],
    action: Callable[[Transaction, Run, UUID, str], Awaitable[Run]],
    trigger: str,
) -> tuple[int, int]:
    """Returns how many the caller was allowed to act on, and how many there were."""
    await tx.lock(Lock.ADMISSION)  # or a freed slot would start a task that is about to be cancelled
    own = select(Run).where(Run.workspace_id == caller.workspace_id, Run.kind == Kind.REPO_TASK)
    chosen = await tx.all(
        own.where(Run.state.in_(states)).order_by(Run.created_at).with_for_update(key_share=True)
    )
    done = 0
    for run in sorted(chosen, key=lambda run: not run.assessment):  # a review before the task that ends it
        with suppress(Forbidden):  # it comes before anything is written
            await action(tx, run, caller.user_id, trigger)
            done += 1
    return done, len(chosen)
