import re
from datetime import UTC, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from optio.domain.cron import Cron, cron_expression, zone_name
from optio.domain.errors import Invalid
from tests.domain import quick, utc

SECOND = timedelta(seconds=1)
CLOCK_CHANGES = [
    ("UTC", "2028-02-29 00:00"),
    ("Asia/Kolkata", "2027-12-31 18:30"),
    ("America/New_York", "2027-03-14 07:00"),
    ("America/New_York", "2027-11-07 06:00"),
    ("Europe/Berlin", "2027-03-28 01:00"),
    ("Europe/Berlin", "2027-10-31 01:00"),
    ("America/St_Johns", "2027-03-14 05:30"),
    ("America/Santiago", "2027-09-05 04:00"),
    ("Australia/Lord_Howe", "2027-04-03 15:00"),
    ("Australia/Lord_Howe", "2027-10-02 15:30"),
    ("Pacific/Chatham", "2027-09-25 14:00"),
]
expressions = st.tuples(
    st.sampled_from(["", "", "", "15", "*/20"]),
    st.sampled_from(["0", "30", "15,45", "50", "*/20", "*"]),
    st.sampled_from(["0", "1", "2", "1-3", "23", "*/6", "*"]),
    st.sampled_from(["* * *"] * 6 + ["1 * *", "L * *", "LW * *", "13 * 5", "* * 0#2", "* * 5L", "29 2 *"]),
).map(" ".join)


@st.composite
def near_a_clock_change(draw):
    zone, change = draw(st.sampled_from(CLOCK_CHANGES))
    return zone, utc(change) + draw(st.integers(-7200, 3600)) * SECOND


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("  0\t9  * *   mon-Fri\r\n", "0 9 * * 1-5"),
        ("0 9 * January Monday,friday", "0 9 * 1 1,5"),
        ("0 9, 17 * * *", "0 9,17 * * *"),
        ("0 0 12 ? * WED", "0 12 * * 3"),
        ("0 12 15 * ?", "0 12 15 * *"),
        ("@Daily", "0 0 * * *"),
        ("@weekly", "0 0 * * 7"),
        ("0 22-2 * * *", "0 22,23,0,1,2 * * *"),
        ("0 21-3/2 * * *", "0 21,23,1,3 * * *"),
        ("0 0 * * fri-mon", "0 0 * * 5,6,0,1"),
        ("0 0 * * mon-sun", "0 0 * * *"),
        ("0 0 1 nov-feb *", "0 0 1 11,12,1,2 *"),
    ],
)
def test_it_reads_what_people_type(typed, meant):
    start = utc("2027-01-01")
    assert Cron(cron_expression(typed)).upcoming(start, 12) == list(islice(CronSim(meant, start), 12))


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("", "five fields"),
        ("@reboot", "five fields"),
        ("0 0 0 * * * 2027", "five fields"),
        ("60 * * * *", "'60' .* minute field, whose values run from 0 to 59"),
        ("0 25-2 * * *", "hour field"),
        ("*/0 * * * *", "minute field"),
        ("0 0 * * funday", "day-of-week field"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 */31 2 1#5", "never fires"),
    ],
)
def test_a_refusal_names_the_problem(typed, problem):
    with pytest.raises(Invalid, match=problem):
        cron_expression(typed)


def test_zones_are_found_in_any_case_and_only_by_name():
    assert [zone_name(name) for name in ("utc", " america/new york")] == ["UTC", "America/New_York"]
    for name in ("Mars/Olympus", "", "Europe", "../UTC", "localtime"):
        with pytest.raises(Invalid, match="not a time zone"):
            zone_name(name)


@pytest.mark.parametrize("expression", ["30 2 * * *", "0 30 2 * * *"])
def test_a_daily_job_runs_once_on_the_day_of_a_clock_change(expression):
    cron = Cron(expression, "Europe/Berlin")
    assert cron.upcoming(utc("2027-03-27 12:00"), 2) == [utc("2027-03-28 01:00"), utc("2027-03-29 00:30")]
    assert cron.upcoming(utc("2027-10-30 12:00"), 2) == [utc("2027-10-31 00:30"), utc("2027-11-01 01:30")]
    in_the_repeated_hour = utc("2027-10-31 01:10")
    assert cron.upcoming(in_the_repeated_hour, 1) == [utc("2027-11-01 01:30")]
    assert cron.latest(in_the_repeated_hour) == utc("2027-10-31 00:30")


def matches(pattern, time):
    return (
        time.second in pattern.seconds
        and time.minute in pattern.minutes
        and time.hour in pattern.hours
        and time.day in pattern.days
        and time.month in pattern.months
        and time.isoweekday() % 7 in pattern.weekdays
        and time.year in (pattern.years or {time.year})
    )


@quick
@given(expressions, near_a_clock_change())
def test_times_agree_with_cronsim(expression, place):
    zone, start = place
    theirs = (time.astimezone(UTC) for time in CronSim(expression, start.astimezone(ZoneInfo(zone))))
    times = list(islice((time for time in theirs if time > start), 6))
    cron = Cron(expression, zone)
    assert cron.upcoming(start, 6) == times
    # With a * in the minute or hour, cronsim can step over a time just after a change of half an hour.
    if zone != "Australia/Lord_Howe" or re.match(r" [^* ]+ [^* ]+ ", expression):
        assert cron.latest(times[0] - SECOND, after=start) is None
        assert cron.latest(times[3], after=start) == cron.latest(times[4] - SECOND) == times[3]
    patterns = cron.superset(start)
    assert all(any(matches(pattern, time) for pattern in patterns) for time in times)
