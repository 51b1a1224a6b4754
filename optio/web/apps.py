"""The list of apps, an app's own page, its versions, and what is said on its tasks."""

import unicodedata
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Query, Response

from optio.domain.access import Level
from optio.domain.rights import Rights
from optio.services.accounts import groups
from optio.services.apps import catalog, conversation, history, publishing
from optio.web.pages import Policy, SignedIn, page_router

routes = page_router()

# A `srcdoc` frame is bound by this page's policy as well as its own, so this must allow what an app may use.
# It allows no frame with an address, so an app cannot carry data off by navigating.
HOST_POLICY: Policy = {
    "script-src": "'self' 'unsafe-inline'",
    "style-src": "'self' 'unsafe-inline'",
    "img-src": "'self' data: blob:",
    "font-src": "data:",
    "frame-src": "'none'",
}


async def _rights(visit: SignedIn) -> Rights:
    return await groups.rights_of(visit.db, visit.caller)


Entitled = Annotated[Rights, Depends(_rights)]


def _powers(rights: Rights) -> dict[str, Any]:
    return {"can_draft": rights.level.covers(Level.WRITE), "can_publish": rights.level.covers(Level.SCHEMA)}


@routes.get("/apps")
async def apps_page(visit: SignedIn, rights: Entitled) -> Response:
    apps = await catalog.listing(visit.db, rights)
    return await visit.page("apps/list.html", apps=apps, **_powers(rights))


@routes.get("/apps/{slug}")
async def app_page(visit: SignedIn, rights: Entitled, slug: str) -> Response:
    release = await catalog.opened(visit.db, rights, slug.lower())
    return await visit.page("apps/host.html", policy=HOST_POLICY, app=release.app, **_powers(rights))


@routes.get("/apps/{slug}/versions")
async def versions_page(
    visit: SignedIn, rights: Entitled, slug: str, before: Annotated[int | None, Query(ge=1)] = None
) -> Response:
    rights.require(Level.WRITE, "see an app's versions")
    app = await catalog.get(visit.db, rights, slug)
    versions = await history.versions(visit.db, app, before)
    return await visit.page("apps/versions.html", app=app, versions=versions, **_powers(rights))


@routes.get("/apps/{slug}/versions/{number}/publish")
async def publish_form(visit: SignedIn, rights: Entitled, slug: str, number: int) -> Response:
    preview = await publishing.preview(visit.db, rights, slug, number)
    app = await catalog.get(visit.db, rights, slug)
    return visit.part("apps/publish.html", app=app, unmasked=unmasked, **preview)


@routes.get("/tasks/{task_id:uuid}/thread")
async def thread(visit: SignedIn, rights: Entitled, task_id: UUID) -> Response:
    task = await conversation.read(visit.db, rights, task_id)
    return visit.part("apps/thread.html", task=task, time_of=datetime.fromisoformat)


def unmasked(text: str) -> str:
    """Spells out the characters that an agent would read and the person who approves them would not see."""
    unseen = {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} - set("\t\r\n")
    return text.translate({ord(char): f"<U+{ord(char):04X}>" for char in unseen})
