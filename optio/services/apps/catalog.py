"""Apps and their versions: drafts, reading, and opening the published one."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field
from sqlalchemy import bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Queries, Transaction
from optio.db.tables import IS_UNARCHIVED, App, AppVersion, Group
from optio.domain.access import Level
from optio.domain.apps.manifest import Manifest, require_page
from optio.domain.apps.publishing import AppStatus, Edition
from optio.domain.encoding import Json
from optio.domain.errors import Conflict, Forbidden, Invalid, NotFound
from optio.domain.rights import Rights
from optio.domain.values import Record
from optio.services.accounts import audit, groups
from optio.services.apps import tables

_LIVE = select(App).where(App.workspace_id == bindparam("workspace_id"), IS_UNARCHIVED)
_BY_SLUG = _LIVE.where(App.slug == bindparam("slug"))
_LOCKED = _BY_SLUG.with_for_update(key_share=True)
_IS_VERSION = (AppVersion.app_id == bindparam("app_id")) & (AppVersion.version == bindparam("number"))
_WITHOUT_SOURCE = select(AppVersion.manifest, AppVersion.agent_ids).where(_IS_VERSION)


class Draft(Record):
    manifest: Json
    source: str
    notes: Annotated[str, Field(max_length=2000)] | None = None


@dataclass(frozen=True)
class Release:
    """One version of an app, without its source."""

    app: App
    number: int
    manifest: Manifest
    agent_ids: dict[str, UUID]

    @property
    def edition(self) -> Edition:
        return Edition(self.manifest.tasks, self.agent_ids)

    def require_table(self, name: object, *, to_change: bool) -> None:
        slug = self.app.slug
        if not (declared := next((table for table in self.manifest.tables if table.name == name), None)):
            raise Forbidden(f'app "{slug}" does not declare table "{str(name)[:100]}"')
        if to_change and declared.access != "readwrite":
            raise Forbidden(f'app "{slug}" only has read access to "{name}"')


@lru_cache(256)
def manifest_of(stored: str) -> Manifest:
    return Manifest.model_validate_json(stored)


async def find(db: Queries, rights: Rights, slug: str, *, lock: bool = False) -> App | None:
    return await db.first(_LOCKED if lock else _BY_SLUG, workspace_id=rights.caller.workspace_id, slug=slug)


async def get(db: Queries, rights: Rights, slug: str, *, lock: bool = False) -> App:
    app = await find(db, rights, slug, lock=lock)
    if not app or not _is_visible(rights, app):
        raise NotFound(f'app "{slug[:100]}" does not exist')
    rights.require_app(app.id)
    return app


def _is_visible(rights: Rights, app: App) -> bool:
    return app.status is AppStatus.PUBLISHED or rights.level.covers(Level.WRITE)


async def find_release(db: Queries, app: App, number: int | None) -> Release | None:
    if number is None or not 1 <= number <= app.latest_version:
        return None
    if not (row := await db.row(_WITHOUT_SOURCE, app_id=app.id, number=number)):
        return None
    agent_ids = {key: UUID(agent_id) for key, agent_id in (row.agent_ids or {}).items()}
    return Release(app, number, manifest_of(row.manifest), agent_ids)


async def version_of(db: Queries, app: App, number: int | None) -> AppVersion:
    if number is None or not 1 <= number <= app.latest_version:
        raise no_version(app)
    return await db.one(select(AppVersion).where(_IS_VERSION), app_id=app.id, number=number)


def no_version(app: App) -> NotFound:
    return NotFound(f'app "{app.slug}" has no such version')


async def opened(db: Queries, rights: Rights, slug: str, *, lock: bool = False) -> Release:
    """The published version, for someone who may run it."""
    rights.require_running_apps()
    app = await find(db, rights, slug, lock=lock)
    if not app or not (release := await find_release(db, app, app.current_version)):
        raise NotFound(f'app "{slug[:100]}" is not published')
    rights.require_app(app.id)
    return release


async def listing(db: Queries, rights: Rights) -> list[App]:
    rights.require(Level.READ, "list apps")
    found = await db.all(
        _LIVE.order_by(func.lower(App.name), App.slug), workspace_id=rights.caller.workspace_id
    )
    return [app for app in found if _is_visible(rights, app) and rights.reaches_app(app.id)]


async def read(db: Queries, rights: Rights, slug: str, wanted: int | str) -> tuple[App, AppVersion]:
    """For those who cannot save drafts, the current version is the only one, and so the latest."""
    rights.require(Level.READ, "read an app")
    app, sees_drafts = await get(db, rights, slug), rights.level.covers(Level.WRITE)
    named = app.latest_version if wanted == "latest" and sees_drafts else app.current_version
    number = wanted if isinstance(wanted, int) else named
    return app, await version_of(db, app, number if sees_drafts or number == app.current_version else None)


async def create(tx: Transaction, rights: Rights, draft: Draft) -> tuple[App, AppVersion]:
    rights.require(Level.WRITE, "create an app")
    manifest = await _checked(tx, rights, draft)
    added = insert(App).values(
        workspace_id=rights.caller.workspace_id,
        slug=manifest.slug,
        status=AppStatus.DRAFT,
        latest_version=1,
        **looks_of(manifest),
    )
    if not (app := await tx.first(added.on_conflict_do_nothing().returning(App))):
        raise Conflict(f'the slug "{manifest.slug}" is already in use')
    return app, await _add_version(tx, rights, app, manifest, draft, "app_create")


async def save(tx: Transaction, rights: Rights, slug: str, draft: Draft) -> AppVersion:
    rights.require(Level.WRITE, "update an app")
    app = await get(tx, rights, slug, lock=True)
    manifest = await _checked(tx, rights, draft)
    if manifest.slug != slug:
        raise Invalid(f'the manifest\'s slug must be "{slug}"')
    looks = {} if app.current_version else looks_of(manifest)
    app = await amend(tx, app, latest_version=app.latest_version + 1, **looks)
    return await _add_version(tx, rights, app, manifest, draft, "app_update")


async def archive(tx: Transaction, rights: Rights, slug: str) -> App:
    rights.require(Level.SCHEMA, "archive an app")
    app = await get(tx, rights, slug, lock=True)
    await groups.forget(tx, rights.caller, Group.app_ids, app.id)
    await audit.add(tx, rights.caller, "app_archive", app=app.slug, appId=app.id)
    return await amend(tx, app, status=AppStatus.ARCHIVED)


async def amend(tx: Transaction, app: App, **changes: Any) -> App:
    return await tx.one(update(App).where(App.id == app.id).values(changes).returning(App))


def looks_of(manifest: Manifest) -> Json:
    return {"name": manifest.name, "description": manifest.description, "icon": manifest.icon}


async def existing_fields(tx: Transaction, rights: Rights, manifest: Manifest) -> dict[str, list[str]]:
    shapes = await tables.shapes(tx, rights.caller, manifest.table_names)
    return {shape.name: shape.field_names for shape in shapes}


async def _checked(tx: Transaction, rights: Rights, draft: Draft) -> Manifest:
    manifest = Manifest.model_validate(draft.manifest)
    require_page(draft.source)
    manifest.require_fields(await existing_fields(tx, rights, manifest))
    return manifest


async def _add_version(
    tx: Transaction, rights: Rights, app: App, manifest: Manifest, draft: Draft, operation: str
) -> AppVersion:
    await audit.add(tx, rights.caller, operation, app=app.slug, appId=app.id, version=app.latest_version)
    return await tx.one(
        insert(AppVersion).returning(AppVersion),
        app_id=app.id,
        version=app.latest_version,
        manifest=manifest.model_dump_json(),
        source=draft.source,
        notes=draft.notes,
        created_by_kind=rights.caller.kind,
        created_by_id=rights.caller.user_id,
    )
