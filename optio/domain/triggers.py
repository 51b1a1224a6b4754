"""What starts a definition's runs, and which tick of a schedule is due."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Discriminator, Field

from optio.domain.addresses import GitPlatform
from optio.domain.cron import Cron, cron_expression, zone_name
from optio.domain.errors import Invalid
from optio.domain.params import accepted
from optio.domain.templates import checked
from optio.domain.text import cut
from optio.domain.values import AnyCase, Instant, Name, Record, RepoUrl, instant
from optio.domain.webhooks import Filter, ParamPaths, header_name, hook_path

ON_TIME = timedelta(minutes=1)
"""A tick that is handled later than this was missed."""
CLOCK_SKEW = timedelta(seconds=2)
"""How far Temporal's clock may be ahead of ours."""


class TriggerType(StrEnum):
    MANUAL = "manual"
    SCHEDULE = "schedule"
    WEBHOOK = "webhook"
    TICKET = "ticket"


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


class TicketConfig(TriggerConfig):
    source: Annotated[GitPlatform, AnyCase]
    labels: Annotated[list[Name], Field(max_length=20)] = Field(default_factory=list)
    """Any one is enough. With none, every issue that is opened from now on."""
    repos: Annotated[list[RepoUrl], Field(max_length=100)] = Field(default_factory=list)
    """By default, a blueprint's repos, or for a standalone task all that have been added."""


class _Trigger(Record):
    name: Name | None = None
    """Unique among its definition's triggers."""
    enabled: bool = True


class Manual(_Trigger):
    type: Literal[TriggerType.MANUAL]
    config: ManualConfig = Field(default_factory=ManualConfig)
    param_mapping: Annotated[dict[str, Any], Field(max_length=0)] | None = None


class Schedule(_Trigger):
    type: Literal[TriggerType.SCHEDULE]
    config: ScheduleConfig
    param_mapping: dict[str, Any] | None = None
    """Constants, given to every run."""


class Webhook(_Trigger):
    type: Literal[TriggerType.WEBHOOK]
    config: WebhookConfig = Field(default_factory=WebhookConfig)
    param_mapping: ParamPaths | None = None
    """Each parameter's path in the body. Left out, the whole body is the parameters."""


class TicketTrigger(_Trigger):
    type: Literal[TriggerType.TICKET]
    config: TicketConfig
    param_mapping: Annotated[dict[str, Any], Field(max_length=0)] | None = None


def _known_type(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if (kind := str(given.get("type")).strip().lower()) not in list(TriggerType):
        raise Invalid(f"A trigger's type must be one of: {', '.join(TriggerType)}. It is {cut(kind, 40)!r}.")
    return given | {"type": kind}


TriggerSettings = Manual | Schedule | Webhook | TicketTrigger
AnyTrigger = Annotated[TriggerSettings, Discriminator("type"), BeforeValidator(_known_type)]


class Fate(StrEnum):
    """What became of a tick or a delivery. Where its repos fared differently, the first of these counts."""

    STARTED = "started"
    FAILED = "failed"
    HELD = "held"
    SKIPPED = "skipped"
    MISSED = "missed"
    FILTERED = "filtered"
    DUPLICATE = "duplicate"
    THROTTLED = "throttled"
    REFUSED = "refused"


class Result(Record):
    """For one repo of a blueprint, or else for the whole firing."""

    outcome: Fate
    reason: str | None = None
    repo_url: str | None = None
    run_id: UUID | None = None


class Receipt(Record):
    outcome: Fate
    reason: str | None = None
    run_ids: list[UUID] = Field(default_factory=list)
    repos: list[Result] = Field(default_factory=list)
    scheduled_at: Instant | None = None
    is_catch_up: bool = False

    @classmethod
    def of(cls, results: list[Result], tick: "Tick | None" = None) -> "Receipt":
        ranked = sorted(results, key=lambda result: list(Fate).index(result.outcome))
        return cls(
            outcome=ranked[0].outcome,
            reason=next((result.reason for result in ranked if result.reason), None),
            run_ids=[result.run_id for result in results if result.run_id],
            repos=[result for result in results if result.repo_url],
            scheduled_at=tick.at if tick else None,
            is_catch_up=bool(tick and tick.is_catch_up),
        )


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
    config: ScheduleConfig,
    mapping: Mapping[str, Any] | None,
    *,
    scheduled_at: datetime,
    now: datetime,
    schema: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`date` and `time` are the tick's, so a report that is caught up still covers its own day."""
    local = scheduled_at.astimezone(config.cron.zone)
    times = {
        "firedAt": instant(now),
        "scheduledAt": instant(scheduled_at),
        "date": f"{local:%Y-%m-%d}",
        "time": f"{local:%H:%M}",
    }
    return {**accepted(times, schema), **(mapping or {})}
