"""Apps: drafts, publishing, and what the host page mounts."""

from typing import Any, Literal
from uuid import UUID

from fastapi import Response
from pydantic import Field, Json, StrictInt

from optio.api.coded import Entitled, Manager, as_json, router
from optio.api.requests import Services
from optio.domain.apps.publishing import AppStatus
from optio.domain.rights import Rights
from optio.domain.values import Instant, Record
from optio.services.apps import catalog, publishing

routes = router("/api", "Apps")


class App(Record):
    id: UUID
    company_id: UUID = Field(validation_alias="workspace_id")
    slug: str
    name: str
    description: str | None
    icon: str | None
    status: AppStatus
    current_version: int | None
    latest_version: int
    created_at: Instant
    updated_at: Instant


class Version(Record):
    id: UUID
    version: int
    manifest: Json[dict[str, Any]]
    source: str
    notes: str | None
    created_by_kind: str
    created_by_id: UUID
    created_at: Instant


class AppAtVersion(Record):
    app: App
    version: Version


class Publication(Record):
    version: StrictInt | None = None
    """By default, the newest."""
    tasks_confirmed: Any = None
    """`true`, from a person who has reviewed the templates that this adds or changes."""


class Rollback(Publication):
    version: StrictInt


@routes.get("/apps")
async def list_apps(core: Services, rights: Entitled) -> list[App]:
    return [App.model_validate(app) for app in await catalog.listing(core.db, rights)]


@routes.post("/apps")
async def create_app(core: Services, rights: Entitled, draft: catalog.Draft) -> AppAtVersion:
    async with core.db.transaction() as tx:
        app, version = await catalog.create(tx, rights, draft)
    return AppAtVersion(app=app, version=version)


@routes.get("/apps/{slug}")
async def read_app(
    core: Services, rights: Entitled, slug: str, version: Literal["latest", "current"] | int = "latest"
) -> AppAtVersion:
    app, found = await catalog.read(core.db, rights, slug, version)
    return AppAtVersion(app=app, version=found)


@routes.post("/apps/{slug}")
async def save_draft(core: Services, rights: Entitled, slug: str, draft: catalog.Draft) -> Version:
    async with core.db.transaction() as tx:
        return Version.model_validate(await catalog.save(tx, rights, slug, draft))


@routes.post("/apps/{slug}/publish")
async def publish(core: Services, rights: Entitled, slug: str, asked: Publication | None = None) -> App:
    return await _publish(core, rights, slug, asked or Publication(), "app_publish")


@routes.post("/apps/{slug}/rollback")
async def rollback(core: Services, rights: Entitled, slug: str, asked: Rollback) -> App:
    return await _publish(core, rights, slug, asked, "app_rollback")


async def _publish(core: Services, rights: Rights, slug: str, asked: Publication, operation: str) -> App:
    async with core.db.transaction() as tx:
        app = await publishing.publish(tx, rights, slug, asked.version, asked.tasks_confirmed, operation)
    return App.model_validate(app)


@routes.post("/apps/{slug}/archive")
async def archive(core: Services, rights: Entitled, slug: str) -> App:
    """This is final, and frees the slug."""
    async with core.db.transaction() as tx:
        return App.model_validate(await catalog.archive(tx, rights, slug))


@routes.get("/apps/{slug}/publish-preview")
async def preview(core: Services, rights: Entitled, slug: str, version: int | None = None) -> Response:
    """Each template, the agent that it would reach, and whether it is new or changed."""
    return as_json(await publishing.preview(core.db, rights, slug, version))


@routes.get("/apps/{slug}/runtime")
async def runtime(core: Services, rights: Entitled, slug: str) -> Response:
    """The published source, and the context that its SDK is given."""
    release = await catalog.opened(core.db, rights, slug)
    source = (await catalog.version_of(core.db, release.app, release.number)).source
    templates = [
        {"key": key} | template.model_dump(include={"table", "inputs", "writes"})
        for key, template in release.manifest.tasks.items()
    ]
    context = {
        "companyId": rights.caller.workspace_id,
        "viewer": {"id": rights.caller.user_id, "name": "", "level": rights.level},
        "app": {"slug": slug, "name": release.app.name, "version": release.number},
        "tables": release.manifest.table_names,
        "decisions": {"available": False, "sets": []},
        "connections": [],
        "tasks": {"available": bool(templates), "templates": templates},
    }
    return as_json({"context": context, "source": source})


@routes.get("/admin/app-tasks")
async def templates_in_use(core: Services, caller: Manager) -> Response:
    """The published apps that hand work to agents."""
    return as_json(await publishing.in_use(core.db, Rights(caller)))
