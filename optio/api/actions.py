"""Steering tasks."""

from collections.abc import Awaitable, Callable
from uuid import UUID

from pydantic import Field

from optio.api.requests import Member, Services, Start, Starter, router
from optio.api.views import Ok, OneTask, task_view
from optio.db.database import Transaction
from optio.db.tables import Run
from optio.domain.encoding import Json
from optio.domain.runs import State
from optio.domain.values import MAX_PROMPT, Budget, Record
from optio.services.runs import nudges, tasks

routes = router("/api/tasks", "Tasks")


class Instruction(Record):
    prompt: str | None = Field(None, max_length=MAX_PROMPT)


class Resumption(Instruction):
    budget_usd: Budget | None = None
    """The task's new budget, which includes what it has spent."""


class Order(Record):
    task_ids: list[UUID] = Field(max_length=1000)


class Reordered(Ok):
    reordered: int


class Retried(Record):
    retried: int
    total: int


class Cancelled(Record):
    cancelled: int
    total: int


@routes.post("/bulk/retry-failed", responses={200: {"model": Retried}})
async def retry_failed(start: Start) -> Json:
    """Queue every failed repo task that the caller may retry."""

    async def work(tx: Transaction) -> Retried:
        done, total = await tasks.for_each_in(tx, start.caller, [State.FAILED], tasks.retry, "bulk_retry")
        return Retried(retried=done, total=total)

    return await start(work)


@routes.post("/bulk/cancel-active")
async def cancel_active(core: Services, caller: Member) -> Cancelled:
    """Cancel every repo task that is queued or at work."""
    active = [State.QUEUED, State.PROVISIONING, State.RUNNING]
    async with core.db.transaction() as tx:
        done, total = await tasks.for_each_in(tx, caller, active, tasks.cancel, "bulk_cancel")
    return Cancelled(cancelled=done, total=total)


@routes.post("/reorder")
async def reorder(core: Services, caller: Member, order: Order) -> Reordered:
    """Set each task's priority to its place in the list."""
    async with core.db.transaction() as tx:
        return Reordered(reordered=await tasks.reorder(tx, caller, order.task_ids))


@routes.post("/{task_id}/cancel", responses={200: {"model": OneTask}})
async def cancel(start: Start, task_id: UUID) -> Json:
    """Revoke the agent's token, and end it with everything that it started."""
    return await _act(start, task_id, tasks.cancel)


@routes.post("/{task_id}/retry", responses={200: {"model": OneTask}})
async def retry(start: Start, task_id: UUID) -> Json:
    """Run it again in a new conversation, from whatever has been pushed."""
    return await _act(start, task_id, tasks.retry)


@routes.post("/{task_id}/resume", responses={200: {"model": OneTask}})
async def resume(start: Start, task_id: UUID, given: Resumption | None = None) -> Json:
    """Continue its conversation, with the work as it was left."""
    prompt, budget = (given.prompt, given.budget_usd) if given else (None, None)
    return await _act(start, task_id, lambda tx, run, _: tasks.resume(tx, run, start.caller, prompt, budget))


@routes.post("/{task_id}/force-restart", responses={200: {"model": OneTask}})
async def force_restart(start: Start, task_id: UUID, given: Instruction | None = None) -> Json:
    """Retry it with a prompt. By default, that names its pull request and why it stopped."""
    prompt = given.prompt if given else None
    return await _act(start, task_id, lambda tx, run, _: nudges.force_restart(tx, run, start.caller, prompt))


@routes.post("/{task_id}/run-now", responses={200: {"model": OneTask}})
async def run_now(start: Start, task_id: UUID) -> Json:
    """End a queued task's wait before an automatic retry. Every limit still holds."""
    return await _act(start, task_id, nudges.run_now)


@routes.post("/{task_id}/force-redo", responses={200: {"model": OneTask}})
async def force_redo(start: Start, task_id: UUID) -> Json:
    """Delete its log, and do it again from nothing on a new branch."""
    return await _act(start, task_id, tasks.force_redo)


async def _act(
    start: Starter, task_id: UUID, action: Callable[[Transaction, Run, UUID], Awaitable[Run]]
) -> Json:
    async def work(tx: Transaction) -> OneTask:
        run = await tasks.lock(tx, start.caller, task_id)
        return OneTask(task=task_view(await action(tx, run, start.caller.user_id)))

    return await start(work)
