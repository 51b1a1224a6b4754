"""Publishing and rolling back, and what managers see of the templates in use."""

from sqlalchemy import update

from optio.db.database import Queries, Transaction
from optio.db.tables import App, AppVersion
from optio.domain.access import Level
from optio.domain.apps.manifest import Template
from optio.domain.apps.publishing import AppStatus, Candidate, Changes, Edition, changes_of
from optio.domain.encoding import Json
from optio.domain.rights import Rights
from optio.services.accounts import agents, audit
from optio.services.apps import catalog, tables
from optio.services.apps.catalog import Release


async def publish(
    tx: Transaction, rights: Rights, slug: str, number: int | None, confirmed: object, operation: str
) -> App:
    target, changes = await _reviewed(tx, rights, slug, number, lock=True)
    app, manifest = target.app, target.manifest
    existing = await catalog.existing_fields(tx, rights, manifest)
    for name in manifest.table_names:
        if name not in existing:
            raise tables.missing(name)
    changes.require_approval(by_agent=rights.caller.is_agent, confirmed=confirmed)
    manifest.require_fields(existing)
    version = update(AppVersion).where(AppVersion.app_id == app.id, AppVersion.version == target.number)
    await tx.execute(version.values(agent_ids={key: str(id_) for key, id_ in changes.agent_ids().items()}))
    details: Json = {"app": app.slug, "appId": app.id, "version": target.number}
    if manifest.tasks:
        details |= {"tasks": list(manifest.tasks), "tasksConfirmed": changes.needs_confirmation}
    await audit.add(tx, rights.caller, operation, **details)
    return await catalog.amend(
        tx, app, status=AppStatus.PUBLISHED, current_version=target.number, **catalog.looks_of(manifest)
    )


async def preview(db: Queries, rights: Rights, slug: str, number: int | None) -> Json:
    target, changes = await _reviewed(db, rights, slug, number, lock=False)
    entries = [
        {"key": each.key}
        | each.template.model_dump()
        | {
            "agent": each.agent.name if each.agent else each.template.agent,
            "agentFound": each.agent is not None,
            "agentCanWrite": each.agent.can_write if each.agent and each.template.writes else None,
            "added": each.added,
            "changed": each.changed,
        }
        for each in changes.assignments
    ]
    return {"version": target.number, "tasks": {"changed": changes.needs_confirmation, "list": entries}}


async def _reviewed(
    db: Queries, rights: Rights, slug: str, number: int | None, *, lock: bool
) -> tuple[Release, Changes]:
    rights.require(Level.SCHEMA, "publish an app")
    app = await catalog.get(db, rights, slug, lock=lock)
    if not (target := await catalog.find_release(db, app, app.latest_version if number is None else number)):
        raise catalog.no_version(app)
    current = await catalog.find_release(db, app, app.current_version)
    staff = await agents.candidates(db, app.workspace_id)
    return target, changes_of(target.edition, current.edition if current else Edition(), staff)


async def in_use(db: Queries, rights: Rights) -> list[Json]:
    """Each published app that has templates."""
    staff = {agent.id: agent for agent in await agents.candidates(db, rights.caller.workspace_id)}
    apps = []
    for app in await catalog.listing(db, rights):
        release = await catalog.find_release(db, app, app.current_version)
        if release and release.manifest.tasks:
            templates = [
                {"key": key, "agentId": release.agent_ids[key]}
                | _standing(template, staff.get(release.agent_ids[key]))
                for key, template in release.manifest.tasks.items()
            ]
            apps.append({"slug": app.slug, "name": app.name, "templates": templates})
    return apps


def _standing(template: Template, agent: Candidate | None) -> Json:
    if not agent or not agent.status.is_employed:
        status = "agent_missing"
    else:
        status = "agent_cannot_write" if template.writes and not agent.can_write else "ready"
    name = agent.name if agent else template.agent
    return {"agentName": name, "table": template.table, "writes": template.writes, "status": status}
