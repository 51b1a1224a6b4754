"""Keeping blueprints and standalone tasks."""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Any
from uuid import UUID, uuid4

from psycopg import IntegrityError
from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db import feed, runs, triggers
from optio.db.database import Lock, Queries, Transaction
from optio.db.tables import Definition, Run, Trigger
from optio.domain.access import Caller, Role
from optio.domain.addresses import parse_repo
from optio.domain.definitions import Blueprint, DefinitionSettings, DefinitionType, Standalone, canonical
from optio.domain.errors import Invalid, NotApplicable, NotFound
from optio.domain.runs import ENDED, Kind, Move, State
from optio.domain.text import cut
from optio.domain.values import patched
from optio.services.automation import templates
from optio.services.pulls import repos
from optio.services.runs import tasks

PAUSED = Move(State.FAILED, "definition_disabled", "Its task was paused before this run started.")

_BY_ID = select(Definition).where(Definition.id == bindparam("id"))


async def find(db: Queries, definition_id: UUID | None, *, lock: bool = False) -> Definition | None:
    query = _BY_ID.with_for_update(key_share=True) if lock else _BY_ID
    return await db.first(query, id=definition_id) if definition_id else None


async def get(
    db: Queries,
    caller: Caller,
    definition_id: UUID,
    of_type: DefinitionType | None = None,
    *,
    lock: bool = False,
) -> Definition:
    found = await find(db, definition_id, lock=lock)
    if found and found.workspace_id == caller.workspace_id and of_type in (None, found.type):
        return found
    if not of_type:
        await runs.get(db, definition_id, caller.workspace_id)
        raise NotApplicable("This task is itself a run. Only blueprints and standalone tasks have that.")
    raise NotFound("There is no task with that id.")


async def listing(db: Queries, caller: Caller, of_type: DefinitionType) -> list[Definition]:
    own = select(Definition).where(Definition.workspace_id == caller.workspace_id, Definition.type == of_type)
    return await db.all(own.order_by(Definition.created_at.desc()))


def require_editor(caller: Caller, settings: DefinitionSettings) -> None:
    """Whoever writes the prompt, or decides what fires it, decides what is done with the secrets."""
    if settings.has_grants:
        caller.require(Role.ADMIN, "A task with secrets or MCP servers")


async def create(tx: Transaction, caller: Caller, settings: DefinitionSettings) -> Definition:
    await _check(tx, caller, settings)
    definition_id = uuid4()
    created = await tx.first(
        insert(Definition).on_conflict_do_nothing().returning(Definition),
        id=definition_id,
        lane=str(definition_id),
        workspace_id=caller.workspace_id,
        created_by=caller.user_id,
        **_columns(settings),
    )
    if not created:
        raise _name_in_use(settings)
    tx.hint(feed.SANDBOXES)
    return created


async def change(
    tx: Transaction, caller: Caller, definition: Definition, patch: Mapping[str, Any]
) -> Definition:
    """`definition` is locked."""
    if patch.get("type", definition.type) != definition.type:
        raise Invalid("A task's type cannot be changed.")
    return await replace(tx, caller, definition, patched(definition.settings, canonical(patch)))


async def replace(
    tx: Transaction, caller: Caller, definition: Definition, settings: DefinitionSettings
) -> Definition:
    require_editor(caller, definition.settings)
    await _check(tx, caller, settings)
    changed = update(Definition).where(Definition.id == definition.id).values(_columns(settings))
    was_enabled = definition.settings.enabled
    try:
        definition = await tx.one(changed.returning(Definition))
    except IntegrityError:
        raise _name_in_use(settings) from None
    if settings.enabled != was_enabled:
        for trigger in await triggers.of_definition(tx, definition.id):
            await triggers.rearm(tx, definition, trigger)
    if not settings.enabled:
        for run in await _own_runs(tx, definition, [State.QUEUED]):
            await runs.transition(tx, run, PAUSED, user_id=caller.user_id)
    tx.hint(feed.QUEUE, feed.SANDBOXES)
    return definition


async def clone(tx: Transaction, caller: Caller, definition: Definition) -> Definition:
    """Paused, so that nothing fires twice."""
    taken = {other.name for other in await listing(tx, caller, definition.type)}
    names = (f"{cut(definition.name, 480)} (copy{f' {number}' if number > 1 else ''})" for number in count(1))
    name = next(name for name in names if name not in taken)
    return await create(tx, caller, patched(definition.settings, {"name": name, "enabled": False}))


async def remove(tx: Transaction, caller: Caller, definition: Definition) -> None:
    """A standalone task takes its runs along. A blueprint's tasks are kept."""
    require_editor(caller, definition.settings)
    for run in await _own_runs(tx, definition, set(State) - ENDED):
        await tasks.cancel(tx, run, caller.user_id)
    await runs.purge(tx, Run.definition_id == definition.id, Run.kind == Kind.STANDALONE_RUN)
    await triggers.remove(tx, Trigger.definition_id == definition.id)
    await tx.execute(delete(Definition).where(Definition.id == definition.id))
    tx.hint(feed.SANDBOXES)


async def _own_runs(tx: Transaction, definition: Definition, states: Collection[State]) -> list[Run]:
    await tx.lock(Lock.ADMISSION)
    own = select(Run).where(Run.definition_id == definition.id, Run.kind == Kind.STANDALONE_RUN)
    return await tx.all(own.where(Run.state.in_(states)).with_for_update(key_share=True))


async def _check(tx: Transaction, caller: Caller, settings: DefinitionSettings) -> None:
    require_editor(caller, settings)
    if isinstance(settings, Blueprint):
        for address in {address.host_url: address for address in map(parse_repo, settings.repos)}.values():
            await repos.trusted_platform(tx, caller.workspace_id, address)
        await templates.of_blueprint(tx, caller.workspace_id, settings, lock=True)


def _columns(settings: DefinitionSettings) -> dict[str, Any]:
    slots = settings.slots if isinstance(settings, Standalone) else None
    return {"type": settings.type, "name": settings.name, "slots": slots, "settings": settings}


def _name_in_use(settings: DefinitionSettings) -> Invalid:
    return Invalid(f"There is already a {settings.type} task with the name {settings.name!r}.")
