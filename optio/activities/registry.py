"""Gives each activity's name to the service call that does its work."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from optio.db.database import Unavailable
from optio.domain.errors import Curable
from optio.domain.workflows import CURRENT_RUN, HEARTBEAT_TIMEOUT, Activity, run_of
from optio.kit.background import meanwhile
from optio.services.engine import Engine

log = logging.getLogger(__name__)

Step = Callable[[Any], Awaitable[Any]]


def activities(engine: Engine) -> list[Step]:
    steps: dict[Activity, Step] = {
        Activity.READ_STAGE: engine.attempts.read_stage,
        Activity.CANCEL_RUN: engine.attempts.cancel,
        Activity.TAKE_TURN: engine.take_turn,
        Activity.RUN_AGENT: engine.agents.take_over,
        Activity.PUSH_WORK: engine.push_work,
        Activity.OPEN_PULL: engine.open_pull,
        Activity.POST_VERDICT: engine.post_verdict,
        Activity.CLOSE_TURN: engine.closing.close_turn,
        Activity.WATCH_PULL: engine.watch.look,
        Activity.FIRE_SCHEDULE: engine.ticks.fire,
    }
    return [activity.defn(name=name.value)(_as_activity(step)) for name, step in steps.items()]


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() / 3)
        activity.heartbeat()


async def _cut_short_at_shutdown(limit: asyncio.Timeout) -> None:
    """A worker that stops cancels its other activities, but would wait for the local ones."""
    await activity.wait_for_worker_shutdown()
    limit.reschedule(0)


async def _attend(step: Step, argument: Any) -> Any:
    limit = asyncio.timeout(None)
    try:
        async with limit:
            with meanwhile(_cut_short_at_shutdown(limit) if activity.info().is_local else _beat()):
                return await step(argument)
    except TimeoutError:
        if limit.expired():
            raise Curable("The worker is stopping.") from None
        raise


def _as_activity(step: Step) -> Step:
    @functools.wraps(step)
    async def run(argument: Any) -> Any:
        CURRENT_RUN.set(run_of(activity.info().workflow_id or ""))
        try:
            return await _attend(step, argument)
        except (Curable, Unavailable) as error:
            log.warning("%s will be tried again: %s", activity.info().activity_type, error)
            seconds = error.retry_after if isinstance(error, Curable) else None
            raise ApplicationError(
                str(error),
                type="Curable",
                next_retry_delay=timedelta(seconds=seconds) if seconds else None,
                category=ApplicationErrorCategory.BENIGN,  # or the SDK logs it again, with a traceback
            ) from None

    return run
