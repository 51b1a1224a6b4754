"""All that was said to a run, and all that happened to it, as one list."""

from typing import Any
from uuid import UUID

from optio.api import comments, messages, tasks
from optio.api.requests import Services, Viewer, router
from optio.api.views import Authored
from optio.domain.values import Record

routes = router("/api/tasks/{task_id}", "Tasks")


class Activity(Record):
    activity: list[dict[str, Any]]
    """Oldest first. Each has the `type` `comment`, `event` or `message`, and the fields of one."""


@routes.get("/activity")
async def listing(core: Services, caller: Viewer, task_id: UUID) -> Activity:
    found: list[tuple[str, Authored]] = []
    found += (("event", each) for each in (await tasks.timeline(core, caller, task_id)).events)
    found += (("comment", each) for each in (await comments.listing(core, caller, task_id)).comments)
    found += (("message", each) for each in (await messages.listing(core, caller, task_id)).messages)
    found.sort(key=lambda pair: pair[1].created_at)
    return Activity(activity=[item.model_dump(mode="json") | {"type": kind} for kind, item in found])
