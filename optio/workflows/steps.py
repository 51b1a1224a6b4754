"""What every kind of attempt does alike: call its steps, heed hints, and obey a cancel."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from optio.domain.workflows import HEARTBEAT_TIMEOUT, LOOK_AGAIN, Activity, Attempt, Stage

T = TypeVar("T")

# Steps record their own failures. What reaches Temporal is an outage, which is waited out.
_UNTIL_DONE = RetryPolicy(
    initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=15)
)
_NO_DEADLINE = timedelta(days=7)  # each step has its own, and heartbeats find dead workers
_LONG_HISTORY = 250  # a worker keeps a part of each event in memory


async def step(activity: Activity, argument: object) -> Any:
    return await workflow.execute_activity(
        activity,
        argument,
        start_to_close_timeout=_NO_DEADLINE,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_UNTIL_DONE,
    )


async def short_step(activity: Activity, argument: object, result_type: type[T]) -> T:
    """It runs in the workflow's own worker, with no trip through Temporal and no heartbeat."""
    result: T = await workflow.execute_local_activity(
        activity,
        argument,
        result_type=result_type,
        start_to_close_timeout=timedelta(minutes=10),
        retry_policy=_UNTIL_DONE,
        local_retry_threshold=timedelta(milliseconds=1),  # a worker cannot stop while it retries by itself
    )
    return result


class AttemptWorkflow:
    def __init__(self) -> None:
        self.hinted = False

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self) -> None:
        self.hinted = True

    async def read_stage(self, attempt: Attempt) -> Stage:
        if workflow.info().get_current_history_length() > _LONG_HISTORY:
            workflow.continue_as_new(attempt)
        self.hinted = False
        return await short_step(Activity.READ_STAGE, attempt, Stage)

    async def wait_for_hint(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.hinted, timeout=max(seconds, 0.001))

    async def obeying_cancel(self, attempt: Attempt, pipeline: Coroutine[Any, Any, None]) -> None:
        """A cancel in Temporal cancels the task, and the pipeline winds down as after any other."""
        running = asyncio.create_task(pipeline)
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            await step(Activity.CANCEL_RUN, attempt)
            self.hinted = True
            await running
            raise
