"""Gives each activity's name to the service call that does its work."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from optio.domain.errors import Curable
from optio.domain.workflows import HEARTBEAT_TIMEOUT, Activity
from optio.services.engine import Engine

Step = Callable[[Any], Awaitable[Any]]


def activities(engine: Engine) -> list[Step]:
    steps: dict[Activity, Step] = {
        Activity.READ_STAGE: engine.attempts.read_stage,
        Activity.CANCEL_RUN: engine.attempts.cancel,
        Activity.START_AGENT: engine.turns.start_agent,
        Activity.RUN_AGENT: engine.turns.run_agent,
        Activity.PUSH_WORK: engine.delivery.push_work,
        Activity.OPEN_PULL: engine.delivery.open_pull,
        Activity.CLOSE_TURN: engine.closing.close_turn,
        Activity.WATCH_PULL: engine.watch.look,
        Activity.FIRE_SCHEDULE: engine.ticks.fire,
    }
    return [activity.defn(name=name.value)(_heartbeating(step)) for name, step in steps.items()]


def _heartbeating(step: Step) -> Step:
    async def beat() -> None:
        while not activity.info().is_local:
            await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() / 10)
            activity.heartbeat()

    @functools.wraps(step)
    async def run(argument: Any) -> Any:
        beating = asyncio.create_task(beat())
        try:
            return await step(argument)
        except Curable as error:
            delay = timedelta(seconds=error.retry_after) if error.retry_after else None
            raise ApplicationError(str(error), type="Curable", next_retry_delay=delay) from None
        finally:
            beating.cancel()

    return run
