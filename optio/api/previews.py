"""Trying out a prompt or a schedule before it is saved."""

from datetime import UTC, datetime

from optio.api.requests import Viewer, router
from optio.api.templates import Preview, PreviewRequest
from optio.domain.cron import in_words
from optio.domain.params import ParamsSchema
from optio.domain.templates import Template
from optio.domain.triggers import ScheduleConfig, schedule_params
from optio.domain.values import Instant, Record

routes = router("/api/previews", "Previews")


class Draft(PreviewRequest):
    prompt: Template
    params_schema: ParamsSchema | None = None
    schedule: ScheduleConfig | None = None
    """Supplies the parameters of its next tick."""


class Explained(Record):
    words: str
    timezone: str
    next_fire_times: list[Instant]


@routes.post("/prompt")
async def prompt(_: Viewer, draft: Draft) -> Preview:
    params = draft.params
    if draft.schedule:
        [tick] = draft.schedule.cron.upcoming(datetime.now(UTC), 1)
        params = schedule_params(
            draft.schedule, params, scheduled_at=tick, now=tick, schema=draft.params_schema
        )
    return Preview.of(draft.prompt, params, draft.params_schema)


@routes.post("/schedule")
async def schedule(_: Viewer, config: ScheduleConfig) -> Explained:
    return Explained(
        words=in_words(config.cron_expression),
        timezone=config.timezone,
        next_fire_times=config.cron.upcoming(datetime.now(UTC)),
    )
