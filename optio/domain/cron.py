"""Cron expressions as people type them. `cronsim` owns their meaning."""

import calendar
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, product
from zoneinfo import ZoneInfo, available_timezones

from cronsim.cronsim import FIELD_NAMES, RANGES, CronSim, CronSimError, Field

from optio.domain.errors import Invalid

_NICKNAMES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_FULL_NAME = re.compile("|".join([*calendar.day_name, *calendar.month_name[1:]]).upper())
_SPAN = re.compile(r"(\w+)-(\w+)(?:/([1-9][0-9]?))?")
_DAYS_MEANT = {CronSim.LAST: range(28, 32), CronSim.LAST_WEEKDAY: range(26, 32)}
_COMMON_AND_LEAP_YEAR = [date(2023, 1, 1) + timedelta(days) for days in range(365 + 366)]
_FORESIGHT_WEEKS = 20 * 52
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Pattern:
    """The times in UTC at which every field matches. Sunday is 0, and no years means any."""

    seconds: frozenset[int]
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int] = frozenset(range(7))
    years: frozenset[int] = frozenset()


class Cron:
    """Takes aware times and gives them in UTC, where no hour happens twice."""

    def __init__(self, expression: str, timezone: str = "UTC") -> None:
        self._expression = _for_cronsim(expression)
        self.zone = ZoneInfo(zone_name(timezone))

    def upcoming(self, after: datetime, count: int = 5) -> list[datetime]:
        # Asked during a repeated hour, cronsim may begin with a time in the hour's first pass.
        times = (time.astimezone(UTC) for time in CronSim(self._expression, after.astimezone(self.zone)))
        return list(islice((time for time in times if time > after), count))

    def latest(self, until: datetime, after: datetime = _EPOCH) -> datetime | None:
        """The last time that is later than `after` and no later than `until`."""

        def first_after(second: int) -> datetime | None:
            return next((time for time in self.upcoming(_moment(second), 1) if time <= until), None)

        # cronsim can run backwards, but around clock changes it then finds other times than forwards.
        seconds = range(int(after.timestamp()), int(until.timestamp()))
        passed = bisect_left(seconds, True, key=lambda second: first_after(second) is None)
        return first_after(seconds[passed - 1]) if passed else None

    def superset(self, now: datetime) -> list[Pattern]:
        """Patterns that match every firing time of the next twenty years, and few others.

        They are in UTC, for each offset that the zone uses, so that whoever follows them needs no
        opinion on clock changes.
        """
        weeks = [int(now.timestamp()) + week * 7 * 86400 for week in range(-1, _FORESIGHT_WEEKS)]
        offsets = sorted({self._offset(week) for week in weeks})
        patterns = [pattern for offset in offsets for pattern in self._at_offset(offset)]
        # What a clock change skips runs just after it.
        for jump in self._jumps_forward(weeks):
            if jump > now and self.upcoming(jump - timedelta(seconds=1), 1) == [jump]:
                year, month, day, hour, minute, second = (frozenset({n}) for n in jump.timetuple()[:6])
                patterns.append(Pattern(second, minute, hour, day, month, years=year))
        return list(dict.fromkeys(patterns))

    def _offset(self, second: int) -> timedelta:
        return datetime.fromtimestamp(second, self.zone).utcoffset() or timedelta()

    def _jumps_forward(self, weeks: list[int]) -> Iterator[datetime]:
        for start, end in pairwise(weeks):
            if self._offset(end) > self._offset(start):
                yield _moment(start + bisect_left(range(start, end), self._offset(end), key=self._offset))

    def _at_offset(self, offset: timedelta) -> Iterator[Pattern]:
        cron = CronSim(self._expression, _EPOCH)
        days = {day for item in cron.days for day in _DAYS_MEANT.get(item, [item])}
        weekdays = {item if isinstance(item, int) else item[0] for item in cron.weekdays}
        day_rules = [(days, weekdays)]
        if not cron.day_and:
            day_rules = [(days, set(range(7))), (set(range(1, 32)), weekdays)]

        clocks_by_shift = defaultdict(list)  # in UTC, a time may fall on the day before or after
        for hour, minute in product(sorted(cron.hours), cron.minutes):
            in_utc = timedelta(hours=hour, minutes=minute) - offset
            clocks_by_shift[in_utc.days].append(divmod(in_utc.seconds // 60, 60))

        for (shift, clocks), (days, weekdays) in product(clocks_by_shift.items(), day_rules):
            dates = [day for day in _COMMON_AND_LEAP_YEAR if day.day in days and day.month in cron.months]
            if dates := [day + timedelta(shift) for day in dates]:
                yield Pattern(
                    seconds=frozenset(cron.seconds),
                    minutes=frozenset(minute for _, minute in clocks),
                    hours=frozenset(hour for hour, _ in clocks),
                    days=frozenset(day.day for day in dates),
                    months=frozenset(day.month for day in dates),
                    weekdays=frozenset((weekday + shift) % 7 for weekday in weekdays),
                )


def cron_expression(text: str) -> str:
    """The expression as it was typed, less extra spaces, if it will ever fire."""
    try:
        Cron(text).upcoming(_EPOCH, 1)[0]
    except (CronSimError, IndexError):
        raise Invalid(f"The cron expression {text!r} never fires: no date matches it.") from None
    return " ".join(text.split())


def in_words(expression: str) -> str:
    return CronSim(_for_cronsim(expression), _EPOCH).explain()


def zone_name(text: str) -> str:
    if name := _zones().get(text.strip().lower().replace(" ", "_")):
        return name
    raise Invalid(f"{text[:60]!r} is not a time zone. Use a name such as UTC or Europe/Berlin.")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _moment(second: int) -> datetime:
    return datetime.fromtimestamp(second, UTC)


def _for_cronsim(text: str) -> str:
    tidy = _FULL_NAME.sub(lambda name: name[0][:3], re.sub(r", +", ",", text.strip().upper()))
    parts = _NICKNAMES.get(tidy, tidy).split()
    if len(parts) not in (5, 6):
        raise Invalid(
            f"The cron expression {text!r} needs five fields (minute, hour, day of month, month, "
            "day of week), or six with seconds first, or a name such as @daily."
        )
    parts = [_field(field, part) for field, part in zip(list(Field)[-len(parts) :], parts, strict=True)]
    # Only with five fields does cronsim run a daily job exactly once on the day of a clock change.
    return " ".join(parts[-5:] if parts[:-5] == ["0"] else parts)


def _field(field: Field, text: str) -> str:
    try:
        terms = ",".join(_unwrapped(field, term) for term in text.split(","))
        field.parse(terms := "*" if terms == "?" else terms)
    except CronSimError:
        values = RANGES[field]
        raise Invalid(
            f"{text!r} is not valid in the cron expression's {FIELD_NAMES[field]} field, "
            f"whose values run from {values[0]} to {values[-1]}."
        ) from None
    return terms


def _unwrapped(field: Field, term: str) -> str:
    """A range that runs past the field's end, such as `22-2`, as a list."""
    span = _SPAN.fullmatch(term)
    if not span or (first := field.int(span[1])) <= (last := field.int(span[2])):
        return term
    cycle = range(7) if field is Field.DOW else RANGES[field]
    values = [*range(first, cycle.stop), *range(cycle.start, last + 1)]
    return ",".join(map(str, values[:: int(span[3] or 1)]))
