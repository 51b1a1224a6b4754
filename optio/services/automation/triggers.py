"""Keeping a definition's triggers. Each change takes a definition that the transaction has locked."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from psycopg import IntegrityError
from sqlalchemy import func, insert

from optio.db import triggers
from optio.db.database import Queries, Transaction
from optio.db.tables import Definition, Trigger
from optio.domain.access import Caller
from optio.domain.definitions import Blueprint
from optio.domain.errors import Conflict, Invalid, NotFound
from optio.domain.params import checked_params
from optio.domain.triggers import (
    Schedule,
    TicketTrigger,
    TriggerSettings,
    TriggerType,
    Webhook,
    schedule_params,
)
from optio.domain.values import patched
from optio.services.accounts.vault import Vault
from optio.services.automation import spawning
from optio.services.automation.definitions import require_editor
from optio.services.pulls import repos

MAX_TRIGGERS = 50


@dataclass(frozen=True)
class Saved:
    trigger: Trigger
    secret: str | None
    """A webhook's, if this change set it. It is never shown again."""


async def listing(db: Queries, definition: Definition) -> list[Trigger]:
    """Newest first."""
    return await triggers.of_definition(db, definition.id)


async def get(db: Queries, definition: Definition, trigger_id: UUID) -> Trigger:
    trigger = await triggers.find(db, trigger_id)
    if not trigger or trigger.definition_id != definition.id:
        raise NotFound("The task has no trigger with that id.")
    return trigger


async def require_enabled(tx: Transaction, definition: Definition, trigger_id: UUID) -> None:
    if not any(one.id == trigger_id and one.settings.enabled for one in await listing(tx, definition)):
        raise Invalid("triggerId names no enabled trigger of this task.")


async def create(
    tx: Transaction, vault: Vault, caller: Caller, definition: Definition, settings: TriggerSettings
) -> Saved:
    await _check(tx, caller, definition, settings, None)
    trigger = await _insert(tx, definition, settings)
    return await _with_address(tx, vault, trigger, settings)


async def change(
    tx: Transaction,
    vault: Vault,
    caller: Caller,
    definition: Definition,
    trigger: Trigger,
    patch: Mapping[str, Any],
) -> Saved:
    if patch.get("type", trigger.type) != trigger.type:
        raise Invalid("A trigger's type cannot be changed.")
    return await replace(tx, vault, caller, definition, trigger, patched(trigger.settings, patch))


async def replace(
    tx: Transaction,
    vault: Vault,
    caller: Caller,
    definition: Definition,
    trigger: Trigger,
    settings: TriggerSettings,
) -> Saved:
    """`settings` is of the trigger's type. A webhook keeps its path and secret unless given new ones."""
    await _check(tx, caller, definition, settings, trigger.id)
    changed = await triggers.amend(
        tx, trigger.id, name=settings.name, settings=settings, updated_at=func.clock_timestamp()
    )
    if _timing(settings) != _timing(trigger.settings):
        changed = await triggers.rearm(tx, definition, changed)
    return await _with_address(tx, vault, changed, settings)


async def remove(tx: Transaction, caller: Caller, definition: Definition, trigger: Trigger) -> None:
    require_editor(caller, definition.settings)
    await triggers.remove(tx, Trigger.id == trigger.id)


async def copy(tx: Transaction, original: Definition, clone: Definition) -> None:
    """All but the webhooks, whose senders know only the original."""
    for trigger in reversed(await listing(tx, original)):
        if trigger.type is not TriggerType.WEBHOOK:
            await _insert(tx, clone, trigger.settings)


def secret_of(vault: Vault, trigger: Trigger) -> str | None:
    return vault.open(trigger.sealed_secret, "trigger", trigger.id) if trigger.sealed_secret else None


async def _check(
    tx: Transaction, caller: Caller, definition: Definition, settings: TriggerSettings, own_id: UUID | None
) -> None:
    require_editor(caller, definition.settings)
    others = [other for other in await listing(tx, definition) if other.id != own_id]
    if len(others) >= MAX_TRIGGERS:
        raise Invalid(f"A task may have {MAX_TRIGGERS} triggers at most.")
    if settings.name and any(other.name == settings.name for other in others):
        raise Conflict(f"The task already has a trigger with the name {settings.name!r}.")
    if isinstance(settings, Schedule) and settings.enabled:  # better refused now than at three in the morning
        schema, now = await spawning.params_schema(tx, definition), datetime.now(UTC)
        params = schedule_params(
            settings.config, settings.param_mapping, scheduled_at=now, now=now, schema=schema
        )
        checked_params(params, schema)
    if isinstance(settings, TicketTrigger) and settings.enabled:
        await _check_repos(tx, definition, settings)


async def _check_repos(tx: Transaction, definition: Definition, trigger: TicketTrigger) -> None:
    """Refuse a trigger that would never hear of a repo that it names."""
    own = definition.settings.repos if isinstance(definition.settings, Blueprint) else None
    for url in trigger.config.repos or own or ():
        if own and url not in own:
            raise Invalid(f"{url} is not one of the blueprint's repos.")
        if not (repo := await repos.find(tx, definition.workspace_id, url)):
            raise Invalid(f"Issues are read only from added repos. Have an admin run `optio repo add {url}`.")
        if repo.git_platform is not trigger.config.source:
            raise Invalid(f"{url} is on {repo.git_platform}, but the source is {trigger.config.source}.")


async def _insert(tx: Transaction, definition: Definition, settings: TriggerSettings) -> Trigger:
    trigger = await tx.one(
        insert(Trigger).returning(Trigger),
        definition_id=definition.id,
        type=settings.type,
        name=settings.name,
        settings=settings,
    )
    return await triggers.rearm(tx, definition, trigger)


async def _with_address(tx: Transaction, vault: Vault, trigger: Trigger, settings: TriggerSettings) -> Saved:
    """A webhook always has a secret, or else a path that cannot be guessed."""
    if not isinstance(settings, Webhook):
        return Saved(trigger, None)
    config, secret = settings.config, settings.config.secret
    needs_secret = config.signature_header or config.path not in (None, trigger.path)
    if needs_secret and not secret and not trigger.sealed_secret:
        secret = secrets.token_hex(32)
    path = config.path or trigger.path or secrets.token_hex(20)
    sealed = vault.seal(secret, "trigger", trigger.id) if secret else trigger.sealed_secret
    try:
        return Saved(await triggers.amend(tx, trigger.id, path=path, sealed_secret=sealed), secret)
    except IntegrityError:
        raise Conflict(f"Another webhook already has the path {path!r}.") from None


def _timing(settings: TriggerSettings) -> tuple[object, ...]:
    if isinstance(settings, Schedule):
        return settings.enabled, settings.config.cron_expression, settings.config.timezone
    return (settings.enabled,)
