"""What starts a definition's runs, and which tick of a schedule is due."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from optio.domain.cron import Cron, cron_expression, zone_name
from optio.domain.templates import checked
from optio.domain.values import AnyCase, Record, instant
from optio.domain.webhooks import Filter, header_name, hook_path

ON_TIME = timedelta(minutes=1)
"""A tick that is handled later than this was missed."""
CLOCK_SKEW = timedelta(seconds=2)
"""How far Temporal's clock may be ahead of ours."""


class TriggerType(StrEnum):
    MANUAL = "manual"
    SCHEDULE = "schedule"
    WEBHOOK = "webhook"


class Overlap(StrEnum):
    SKIP = "skip"
    ALLOW = "allow"
    QUEUE = "queue"


class CatchUp(StrEnum):
    LATEST = "latest"
    NONE = "none"


class TriggerConfig(Record):
    model_config = ConfigDict(extra="forbid")  # a misspelt `timezone` or `secret` must not pass unseen


class ManualConfig(TriggerConfig):
    pass


class ScheduleConfig(TriggerConfig):
    cron_expression: Annotated[str, Field(max_length=500), AfterValidator(cron_expression)]
    """Five fields, six with seconds first, or a name such as `@daily`."""
    timezone: Annotated[str, AfterValidator(zone_name)] = "UTC"
    overlap: Annotated[Overlap, AnyCase] = Overlap.SKIP
    """What a tick does while an earlier run is unfinished."""
    catch_up: Annotated[CatchUp, AnyCase] = CatchUp.LATEST
    """Whether the latest of the ticks that an outage missed still runs."""

    @property
    def cron(self) -> Cron:
        return Cron(self.cron_expression, self.timezone)


class WebhookConfig(TriggerConfig):
    path: Annotated[str, AfterValidator(hook_path)] | None = None
    """Left out, the server makes one that cannot be guessed."""
    secret: str | None = Field(None, min_length=1, max_length=1000, exclude=True, repr=False)
    """Read from a request and never written with the rest: it is kept apart, sealed."""
    signature_header: Annotated[str, AfterValidator(header_name)] | None = None
    when: Filter = Field(default_factory=dict)
    """Paths in the body, each with the value that it must have, or a list of values that it may have."""
    dedupe_key: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(checked)] | None = None
    """A template. Deliveries that give the same text within the window start one run."""
    dedupe_window_seconds: int = Field(3600, ge=1, le=30 * 86400)


CONFIG_OF: dict[TriggerType, type[TriggerConfig]] = {
    TriggerType.MANUAL: ManualConfig,
    TriggerType.SCHEDULE: ScheduleConfig,
    TriggerType.WEBHOOK: WebhookConfig,
}


@dataclass(frozen=True)
class Tick:
    at: datetime
    is_catch_up: bool = False
    fires: bool = True
    """A tick that does not fire is still handled, so that it is reported once."""


def due_tick(
    config: ScheduleConfig, *, last_tick: datetime | None, active_since: datetime, now: datetime
) -> Tick | None:
    """The one tick to handle now. Store its time as `last_tick` with whatever it starts."""
    cron, since = config.cron, max(last_tick or active_since, active_since)
    if at := cron.latest(now, after=since):
        missed = now - at > ON_TIME
        return Tick(at, is_catch_up=missed, fires=not missed or config.catch_up is CatchUp.LATEST)
    # A call that is nearer to the last tick than to the next is a repeat, not an early one.
    early = min(CLOCK_SKEW, now - since)
    return next((Tick(at) for at in cron.upcoming(since, 1) if at - now < early), None)


def schedule_params(
    config: ScheduleConfig, mapping: Mapping[str, Any] | None, *, scheduled_at: datetime, now: datetime
) -> dict[str, Any]:
    """`date` and `time` are the tick's, so a report that is caught up still covers its own day."""
    local = scheduled_at.astimezone(config.cron.zone)
    return {
        "firedAt": instant(now),
        "scheduledAt": instant(scheduled_at),
        "date": f"{local:%Y-%m-%d}",
        "time": f"{local:%H:%M}",
        **(mapping or {}),
    }
