"""Watching app tasks, as server-sent events. While nothing changes, a watch asks the database nothing."""

import time
from collections.abc import AsyncIterator
from functools import cache
from typing import Annotated
from uuid import UUID

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from optio.api.coded import Entitled, failure, rights_of, router
from optio.api.requests import Services
from optio.db import feed
from optio.db.database import Database
from optio.domain.apps.errors import failure_of
from optio.domain.apps.fields import as_uuid
from optio.domain.encoding import to_json
from optio.domain.errors import TooLarge, Unauthenticated
from optio.domain.rights import Rights
from optio.services.accounts import groups, keys
from optio.services.apps import catalog, links
from optio.services.apps.links import AppTask
from optio.services.apps.lost_hints import Net
from optio.services.core import Core

routes = router("/api", "App tasks")

MAX_WATCHED = 10
LIFE_S = 30 * 60
_KEEP_ALIVE_S = 20


@routes.get("/apps/{slug}/watch")
async def watch(
    request: Request,
    core: Services,
    rights: Entitled,
    slug: str,
    ids: Annotated[list[str], Query(alias="id")],
) -> StreamingResponse:
    """Each task at once, and again whenever it changes, until all are finished or 30 minutes have passed.

    A `gone` event holds an `id` that cannot be read, with the `error` and its `code`.
    """
    if len(named := {text.strip() for listed in ids for text in listed.split(",")}) > MAX_WATCHED:
        raise TooLarge(f"at most {MAX_WATCHED} watched tasks at once")
    found = {task.id for task in await _read(core, rights, slug, set(filter(None, map(as_uuid, named))))}
    if not found:
        raise links.unknown()
    unknown = b"".join(_gone(text, links.unknown()) for text in named if as_uuid(text) not in found)
    events = _events(request, core, rights, slug, found, unknown)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, media_type="text/event-stream", headers=headers)


async def _read(core: Core, rights: Rights, slug: str, ids: set[UUID]) -> list[AppTask]:
    return await links.some(core.db, (await catalog.opened(core.db, rights, slug)).app.id, ids)


@cache
def _net(db: Database, gap_s: float) -> Net:
    return Net(db, gap_s)


async def _events(
    request: Request, core: Core, rights: Rights, slug: str, ids: set[UUID], opening: bytes
) -> AsyncIterator[bytes]:
    access = groups.access_hint(rights.caller.workspace_id)
    ends_at, last = time.monotonic() + LIFE_S, dict[UUID, AppTask]()
    hints = [access, *(feed.about("events", task_id) for task_id in ids)]
    hints += [keys.revocation_hint(key_id)] if (key_id := rights.caller.key_id) else []
    net = _net(core.db, core.settings.health_check_interval / 1000)
    with core.db.feed.listen(*hints) as listener, net.under(listener, last):
        yield opening + b": open\n\n"
        heard = {access}  # something may have changed before the listener was there
        while ids and time.monotonic() < ends_at:
            try:
                found = await _read(core, await rights_of(request), slug, ids) if heard else []
            except Exception as error:
                # The client connects again after an outage, and with whichever session it has by now.
                if failure(request, error).status < 500 and not isinstance(error, Unauthenticated):
                    yield b"".join(_gone(task_id, error) for task_id in ids)
                return
            news = [task for task in found if task != last.get(task.id)]
            last |= {task.id: task for task in news}
            ids -= {task.id for task in news if task.status.is_final}
            yield b"".join(b"data: %b\n\n" % task.model_dump_json().encode() for task in news) or b":\n\n"
            heard = await listener.wait(_KEEP_ALIVE_S) if ids else set()


def _gone(task_id: object, error: Exception) -> bytes:
    return b"event: gone\ndata: %b\n\n" % to_json({"id": task_id} | failure_of(error).body)
