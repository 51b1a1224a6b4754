import asyncio
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
import pytest_asyncio
from cronsim import CronSim
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client

from optio.domain.triggers import ScheduleConfig
from optio.programs import Programs
from optio.server.embedded import run_temporal
from optio.settings import Settings
from optio.temporal.schedules import Schedules

pytestmark = pytest.mark.asyncio(loop_scope="module")
YEARLY = ScheduleConfig(cron_expression="@yearly", timezone="Europe/Berlin")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(tmp_path_factory):
    async with run_temporal(Programs(Settings()), tmp_path_factory.mktemp("temporal")) as server:
        yield await Client.connect(server.address)


@pytest.fixture
def schedules(client):
    return Schedules(client, f"optio-{uuid4().hex[:12]}")


async def eventually(read, holds):
    async with asyncio.timeout(60):
        while not holds(value := await read()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return value


@pytest.mark.parametrize(
    ("typed", "meant", "zone", "most_per_tick"),
    [
        ("0 9 * * mon-fri", None, "UTC", 1),
        ("0 9 13 * 5", None, "UTC", 1),
        ("0 0 30 2 1", None, "UTC", 1),
        ("15 30 9 * * 7", None, "UTC", 1),
        ("0 9 * * 1#2", None, "UTC", 4.5),
        ("0 9 L * *", None, "UTC", 3.5),
        ("0 9 ? * 1", "0 9 * * 1", "Asia/Kathmandu", 1),
        ("0 22-2 * * 1", "0 22,23,0,1,2 * * 1", "Asia/Kolkata", 1),
        ("@monthly", "0 0 1 * *", "Europe/Berlin", 7),
        ("30 2 * * *", None, "America/New_York", 2.1),
        ("30 1 * * *", None, "America/New_York", 2),
        ("30 2 * * *", None, "Europe/Berlin", 2.1),
        ("*/20 1-3 * * 0", None, "Europe/Berlin", 2),
        ("30 0 * * *", None, "America/Santiago", 2.1),
        ("15 2 * * *", None, "America/St_Johns", 2.1),
        ("15 2 * * *", None, "Australia/Lord_Howe", 2.1),
        ("45 1 * * *", None, "Australia/Lord_Howe", 2),
        ("0 * * 4,10 0", None, "Australia/Lord_Howe", 3),
    ],
)
async def test_temporal_rings_at_every_cron_time_and_few_others(
    client, schedules, typed, meant, zone, most_per_tick
):
    trigger, start = uuid4(), datetime.now(UTC)
    end = start + timedelta(days=366)
    await schedules.ensure(trigger, ScheduleConfig(cron_expression=typed, timezone=zone))
    request = ListScheduleMatchingTimesRequest(
        namespace=client.namespace, schedule_id=schedules.id_of(trigger), start_time=start, end_time=end
    )
    answer = await client.workflow_service.list_schedule_matching_times(request, retry=True)
    rings = {time.ToDatetime(UTC) for time in answer.start_time}
    times = (time.astimezone(UTC) for time in CronSim(meant or typed, start.astimezone(ZoneInfo(zone))))
    ticks = {time for time in takewhile(end.__ge__, times) if time > start}
    assert ticks
    assert ticks <= rings
    assert len(rings) <= most_per_tick * (len(ticks) + 1)


async def test_a_schedule_is_written_only_when_it_differs(client, schedules):
    trigger = uuid4()
    handle = client.get_schedule_handle(schedules.id_of(trigger))
    await schedules.ensure(trigger, YEARLY)
    await schedules.ensure(trigger, YEARLY)
    assert (await handle.describe()).info.last_updated_at is None

    await handle.pause()
    await schedules.ensure(trigger, YEARLY)
    assert not (await handle.describe()).schedule.state.paused

    await schedules.ensure(trigger, ScheduleConfig(cron_expression="7 4 * * *"))
    assert {f"{time:%H:%M}" for time in (await handle.describe()).info.next_action_times} == {"04:07"}


async def test_an_install_lists_and_deletes_only_its_own(client, schedules):
    kept, deleted = uuid4(), uuid4()
    await Schedules(client, "optio-another").ensure(uuid4(), YEARLY)
    for trigger in (kept, deleted):
        await schedules.ensure(trigger, YEARLY)
    assert await eventually(schedules.trigger_ids, lambda ids: ids >= {kept, deleted}) == {kept, deleted}
    await schedules.delete(deleted)
    await schedules.delete(deleted)
    await schedules.delete(uuid4())
    assert await eventually(schedules.trigger_ids, lambda ids: deleted not in ids) == {kept}


async def test_each_tick_starts_a_workflow_with_the_triggers_id_alone(client, schedules):
    trigger = uuid4()
    await schedules.ensure(trigger, ScheduleConfig(cron_expression="* * * * * *"))
    handle = client.get_schedule_handle(schedules.id_of(trigger))
    # No worker takes the first, so a second shows that they may overlap.
    described = await eventually(handle.describe, lambda found: len(found.info.recent_actions) > 1)
    await schedules.delete(trigger)
    history = await client.get_workflow_handle(
        described.info.recent_actions[0].action.workflow_id
    ).fetch_history()
    started = history.events[0].workflow_execution_started_event_attributes
    assert started.workflow_type.name == "FireSchedule"
    assert await client.data_converter.decode(started.input.payloads, [UUID]) == [trigger]
