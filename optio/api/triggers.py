"""A definition's triggers. A task that is itself a run answers 405 here."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Body, Depends

from optio.api.definitions import Patch
from optio.api.requests import Member, Services, Viewer, router
from optio.db.tables import Definition, Trigger
from optio.db.triggers import deliveries
from optio.domain.access import Caller, Role
from optio.domain.definitions import DefinitionType
from optio.domain.encoding import Json
from optio.domain.triggers import AnyTrigger, Receipt, Schedule, TriggerType
from optio.domain.values import Instant, Record
from optio.services.automation import definitions, triggers

routes = router("/api/tasks", "Triggers")


class TriggerView(Record):
    id: UUID
    target_type: Literal["job", "task_config"]
    target_id: UUID
    workflow_id: UUID | None
    type: TriggerType
    name: str | None
    config: dict[str, Any]
    """It holds a webhook's `secret` only in the answer to the request that set it."""
    param_mapping: dict[str, Any] | None
    enabled: bool
    has_secret: bool
    last_fired_at: Instant | None
    next_fire_at: Instant | None
    next_fire_times: list[Instant]
    """The next five. None while the trigger or its task is paused."""
    created_at: Instant
    updated_at: Instant


def trigger_view(
    caller: Caller, definition: Definition, trigger: Trigger, secret: str | None = None
) -> TriggerView:
    settings, is_job = trigger.settings, definition.type is DefinitionType.STANDALONE
    config: Json = settings.config.model_dump(mode="json") | ({"secret": secret} if secret else {})
    if trigger.path:  # without a secret, the path is all that it takes to start work
        config["path"] = trigger.path if trigger.sealed_secret or caller.role.covers(Role.MEMBER) else None
    upcoming = []
    if isinstance(settings, Schedule) and trigger.active_since:
        upcoming = settings.config.cron.upcoming(datetime.now(UTC))
    return TriggerView(
        **vars(settings) | {"config": config},
        id=trigger.id,
        target_type="job" if is_job else "task_config",
        target_id=definition.id,
        workflow_id=definition.id if is_job else None,
        has_secret=bool(trigger.sealed_secret),
        last_fired_at=trigger.last_tick,
        next_fire_at=next(iter(upcoming), None),
        next_fire_times=upcoming,
        created_at=trigger.created_at,
        updated_at=trigger.updated_at,
    )


class OneTrigger(Record):
    trigger: TriggerView


class Triggers(Record):
    triggers: list[TriggerView]


class Delivery(Receipt):
    id: int
    created_at: Instant


class Deliveries(Record):
    deliveries: list[Delivery]


async def _is_a_definition(core: Services, caller: Viewer, task_id: UUID) -> None:
    """Asked before the body is checked, so that a run answers 405 whatever was sent."""
    await definitions.get(core.db, caller, task_id)


@routes.get("/{task_id}/triggers")
async def list_triggers(core: Services, caller: Viewer, task_id: UUID) -> Triggers:
    """Newest first."""
    definition = await definitions.get(core.db, caller, task_id)
    found = await triggers.listing(core.db, definition)
    return Triggers(triggers=[trigger_view(caller, definition, trigger) for trigger in found])


@routes.post("/{task_id}/triggers", status_code=201, dependencies=[Depends(_is_a_definition)])
async def create_trigger(
    core: Services, caller: Member, task_id: UUID, new: Annotated[AnyTrigger, Body()]
) -> OneTrigger:
    async with core.db.transaction() as tx:
        definition = await definitions.get(tx, caller, task_id, lock=True)
        saved = await triggers.create(tx, core.vault, caller, definition, new)
    return OneTrigger(trigger=trigger_view(caller, definition, saved.trigger, saved.secret))


@routes.patch("/{task_id}/triggers/{trigger_id}")
async def change_trigger(
    core: Services, caller: Member, task_id: UUID, trigger_id: UUID, patch: Patch
) -> OneTrigger:
    """Each field given is replaced whole, but a webhook keeps its path and secret unless given new ones."""
    async with core.db.transaction() as tx:
        definition = await definitions.get(tx, caller, task_id, lock=True)
        trigger = await triggers.get(tx, definition, trigger_id)
        saved = await triggers.change(tx, core.vault, caller, definition, trigger, patch)
    return OneTrigger(trigger=trigger_view(caller, definition, saved.trigger, saved.secret))


@routes.delete("/{task_id}/triggers/{trigger_id}", status_code=204)
async def remove_trigger(core: Services, caller: Member, task_id: UUID, trigger_id: UUID) -> None:
    async with core.db.transaction() as tx:
        definition = await definitions.get(tx, caller, task_id, lock=True)
        await triggers.remove(tx, caller, definition, await triggers.get(tx, definition, trigger_id))


@routes.get("/{task_id}/triggers/{trigger_id}/deliveries")
async def list_deliveries(core: Services, caller: Viewer, task_id: UUID, trigger_id: UUID) -> Deliveries:
    """Recent ticks or webhook deliveries, newest first, with what became of each."""
    trigger = await triggers.get(core.db, await definitions.get(core.db, caller, task_id), trigger_id)
    found = await deliveries(core.db, trigger.id)
    return Deliveries(
        deliveries=[Delivery(**vars(row.receipt), id=row.id, created_at=row.created_at) for row in found]
    )
