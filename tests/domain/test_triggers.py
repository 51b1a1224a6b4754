from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from optio.domain.triggers import AnyTrigger, ScheduleConfig, Tick, WebhookConfig, due_tick, schedule_params
from tests.domain import quick, utc


def at(clock):
    return clock and utc(f"2027-01-04 {clock}")


def test_a_schedule_is_tidied_and_given_safe_defaults():
    config = ScheduleConfig.model_validate({"cronExpression": " 0  9 * * mon", "timezone": "asia/tokyo"})
    assert config.model_dump(mode="json") == {
        "cronExpression": "0 9 * * mon",
        "timezone": "Asia/Tokyo",
        "overlap": "skip",
        "catchUp": "latest",
    }


def test_a_webhooks_secret_is_read_but_never_written():
    config = WebhookConfig.model_validate({"path": "/alerts/", "secret": "made-up"})
    assert (config.path, config.secret) == ("alerts", "made-up")
    assert "made-up" not in config.model_dump_json() + repr(config)


@pytest.mark.parametrize(
    ("kind", "config", "named"),
    [
        ("manual", {"path": "x"}, "path"),
        ("schedule", {}, "cronExpression"),
        ("schedule", {"cronExpression": "0 0 30 2 *"}, "never fires"),
        ("schedule", {"cronExpression": "@daily", "timeZone": "UTC"}, "timeZone"),
        ("schedule", {"cronExpression": "@daily", "timezone": "Berlin"}, "not a time zone"),
        ("webhook", {"path": "a/b"}, "one segment"),
        ("webhook", {"path": ".."}, "one segment"),
        ("webhook", {"signatureHeader": "X: y"}, "header's name"),
        ("webhook", {"when": {"alerts[0].status": "firing"}}, "no brackets"),
        ("webhook", {"when": {"status": {"not": "resolved"}}}, "when.status"),
        ("webhook", {"dedupeKey": "{{#if a}}"}, "never closed"),
    ],
)
def test_a_bad_config_is_refused_by_name(kind, config, named):
    with pytest.raises(ValidationError, match=named):
        TypeAdapter(AnyTrigger).validate_python({"type": kind, "config": config})


TICKS = {
    "on time": ("latest", "08:00", "09:00:00.02", Tick(at("09:00"))),
    "the first": ("latest", None, "03:00", Tick(at("03:00"))),
    "from before it was active": ("latest", None, "02:45", None),
    "from while it was paused": ("latest", "00:00", "02:45", None),
    "a repeat": ("latest", "09:00", "09:00:01", None),
    "a time that is not cron's": ("latest", "09:00", "09:30", None),
    "our clock is behind": ("latest", "08:00", "08:59:59", Tick(at("09:00"))),
    "a repeat while our clock is behind": ("latest", "09:00", "08:59:59.5", None),
    "too early": ("latest", "08:00", "08:59:50", None),
    "six missed": ("latest", "03:00", "09:20", Tick(at("09:00"), is_catch_up=True)),
    "six missed, and unwanted": ("none", "03:00", "09:20", Tick(at("09:00"), is_catch_up=True, fires=False)),
    "a little late": ("none", "03:00", "09:00:40", Tick(at("09:00"))),
}


@pytest.mark.parametrize(("catch_up", "last", "now", "tick"), TICKS.values(), ids=TICKS)
def test_which_tick_is_due(catch_up, last, now, tick):
    config = ScheduleConfig(cron_expression="@hourly", catch_up=catch_up)
    assert due_tick(config, last_tick=at(last), active_since=at("02:30"), now=at(now)) == tick


@quick
@given(st.sampled_from([1, 5, 30]), st.floats(-0.4, 0.4), st.lists(st.integers(1, 3), max_size=8))
def test_each_tick_fires_once_despite_repeats_and_skew(period, skew, repeats):
    config, start = ScheduleConfig(cron_expression=f"*/{period} * * * * *"), at("09:00")
    ticks, fired = config.cron.upcoming(start, len(repeats)), []
    for time, calls in zip(ticks, repeats, strict=True):
        for call in range(calls):
            now = time + timedelta(seconds=skew + call / 50)
            if tick := due_tick(config, last_tick=max(fired, default=None), active_since=start, now=now):
                fired.append(tick.at)
    assert fired == ticks


def test_a_schedule_supplies_its_own_date_and_time():
    config = ScheduleConfig(cron_expression="30 1 * * *", timezone="Asia/Kolkata")
    assert schedule_params(config, {"team": "$.a"}, scheduled_at=at("20:00"), now=at("23:15")) == {
        "firedAt": "2027-01-04T23:15:00.000Z",
        "scheduledAt": "2027-01-04T20:00:00.000Z",
        "date": "2027-01-05",
        "time": "01:30",
        "team": "$.a",
    }
