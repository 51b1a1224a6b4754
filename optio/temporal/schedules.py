"""Temporal's schedules, one for each active schedule trigger.

A schedule is only an alarm clock: it rings at every firing time and at a few others, and
`due_tick` says which count. It does not ring for ticks that an outage missed. The sweep finds those.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
    ScheduleUpdateInput,
)
from temporalio.service import RPCError, RPCStatusCode

from optio.domain.cron import Pattern
from optio.domain.errors import Curable
from optio.domain.triggers import ScheduleConfig
from optio.temporal.client import RPC_TIMEOUT

WORKFLOW = "FireSchedule"
# These two bound what piles up while Temporal is down, and while every worker is.
_CATCH_UP_WINDOW = timedelta(seconds=10)
_FIRING_TIMEOUT = timedelta(minutes=2)


class Schedules:
    def __init__(self, client: Client, task_queue: str) -> None:
        self._client = client
        self._task_queue = task_queue
        self._prefix = f"{task_queue}-trigger-"

    async def ensure(self, trigger_id: UUID, config: ScheduleConfig) -> None:
        """Create the schedule, or undo whatever differs in it, a pause in Temporal's UI included."""
        schedule_id, wanted = self.id_of(trigger_id), self._schedule(trigger_id, config)

        def change(current: ScheduleUpdateInput) -> ScheduleUpdate | None:
            found = current.description.schedule
            same = (found.spec, found.policy, found.state) == (wanted.spec, wanted.policy, wanted.state)
            return None if same else ScheduleUpdate(wanted)

        with _curable():
            try:
                await self._client.create_schedule(schedule_id, wanted, rpc_timeout=RPC_TIMEOUT)
            except ScheduleAlreadyRunningError:
                await self._client.get_schedule_handle(schedule_id).update(change, rpc_timeout=RPC_TIMEOUT)

    async def delete(self, trigger_id: UUID) -> None:
        with _curable(unless=RPCStatusCode.NOT_FOUND):
            await self._client.get_schedule_handle(self.id_of(trigger_id)).delete(rpc_timeout=RPC_TIMEOUT)

    async def trigger_ids(self) -> set[UUID]:
        """The triggers of this install that have a schedule. Temporal's list lags a change by a moment."""
        ids = set()
        with _curable():
            async for schedule in await self._client.list_schedules(rpc_timeout=RPC_TIMEOUT):
                if schedule.id.startswith(self._prefix):
                    with suppress(ValueError):  # someone's copy, made by hand
                        ids.add(UUID(schedule.id.removeprefix(self._prefix)))
        return ids

    def id_of(self, trigger_id: UUID) -> str:
        return f"{self._prefix}{trigger_id}"

    def _schedule(self, trigger_id: UUID, config: ScheduleConfig) -> Schedule:
        return Schedule(
            action=ScheduleActionStartWorkflow(
                WORKFLOW,
                trigger_id,
                id=f"trigger-{trigger_id}",
                task_queue=self._task_queue,
                execution_timeout=_FIRING_TIMEOUT,
            ),
            spec=ScheduleSpec(calendars=list(map(_calendar, config.cron.superset(datetime.now(UTC))))),
            policy=SchedulePolicy(overlap=ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=_CATCH_UP_WINDOW),
            state=ScheduleState(
                note=f"{config.cron_expression} in {config.timezone}. Optio ignores the other times."
            ),
        )


def _calendar(pattern: Pattern) -> ScheduleCalendarSpec:
    return ScheduleCalendarSpec(
        second=_ranges(pattern.seconds),
        minute=_ranges(pattern.minutes),
        hour=_ranges(pattern.hours),
        day_of_month=_ranges(pattern.days),
        month=_ranges(pattern.months),
        day_of_week=_ranges(pattern.weekdays),
        year=_ranges(pattern.years),
    )


def _ranges(values: frozenset[int]) -> tuple[ScheduleRange, ...]:
    starts = sorted(value for value in values if value - 1 not in values)
    ends = sorted(value for value in values if value + 1 not in values)
    return tuple(map(ScheduleRange, starts, ends))


@contextmanager
def _curable(unless: RPCStatusCode | None = None) -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is not unless:
            raise Curable(f"Temporal's schedules could not be read or changed: {error}") from error
