"""Taking a webhook's delivery, once its sender is known."""

import hashlib
from datetime import timedelta
from uuid import UUID

from sqlalchemy import bindparam, func, select
from sqlalchemy.dialects.postgresql import insert

from optio.db import triggers
from optio.db.database import Queries, Transaction
from optio.db.tables import DedupeKey, Definition, Trigger
from optio.domain.definitions import DefinitionType
from optio.domain.encoding import Json
from optio.domain.errors import Invalid, NotFound
from optio.domain.triggers import Fate, Receipt, Webhook
from optio.domain.values import Record
from optio.domain.webhooks import dedupe_key, mismatch, read_body, webhook_params
from optio.services.automation import spawning
from optio.services.runs import repeats

_NO_SUCH_HOOK = "There is no webhook at that path, or it is paused."
_REPEATED = Receipt(outcome=Fate.DUPLICATE, reason="An earlier delivery had the same Idempotency-Key.")
_BY_PATH = select(Trigger).where(Trigger.path == bindparam("path"), Trigger.active_since.is_not(None))
_FIRST_WITH_KEY = select(DedupeKey.receipt).where(
    DedupeKey.trigger_id == bindparam("trigger_id"),
    DedupeKey.key == bindparam("key"),
    DedupeKey.expires_at > func.clock_timestamp(),
)


class Taken(Record):
    outcome: Fate
    """`started`, `filtered` or `duplicate`. A duplicate has the ids of the delivery that it repeats."""
    reason: str | None
    run_id: UUID | None
    task_id: UUID | None
    """The same as `runId`, for a blueprint."""
    run_ids: list[UUID]


async def at_path(db: Queries, path: str) -> Trigger:
    if not (trigger := await db.first(_BY_PATH, path=path)):
        raise NotFound(_NO_SUCH_HOOK)
    return trigger


async def take(
    tx: Transaction, trigger_id: UUID, body: bytes, content_type: str | None, idempotency_key: str | None
) -> Json:
    if not (active := await triggers.lock_active(tx, trigger_id)):
        raise NotFound(_NO_SUCH_HOOK)
    (definition, trigger), receipt = active, _REPEATED

    async def answer() -> Json:
        nonlocal receipt
        receipt = await _handle(tx, definition, trigger, read_body(body, content_type))
        run_id = next(iter(receipt.run_ids), None)
        task_id = run_id if definition.type is DefinitionType.BLUEPRINT else None
        return Taken(**vars(receipt), run_id=run_id, task_id=task_id).model_dump(mode="json")

    if idempotency_key:
        taken = await repeats.once(tx, trigger_id, idempotency_key, hashlib.sha256(body).digest(), answer)
    else:
        taken = await answer()
    await triggers.record(tx, trigger_id, receipt)
    return taken


async def turn_away(tx: Transaction, trigger_id: UUID, outcome: Fate, reason: str) -> None:
    if await triggers.lock_active(tx, trigger_id):
        await triggers.record(tx, trigger_id, Receipt(outcome=outcome, reason=reason))


async def _handle(tx: Transaction, definition: Definition, trigger: Trigger, body: Json) -> Receipt:
    assert isinstance(trigger.settings, Webhook)
    config, params = trigger.settings.config, webhook_params(trigger.settings.param_mapping, body)
    if reason := mismatch(config.when, body):
        return Receipt(outcome=Fate.FILTERED, reason=reason)
    key = dedupe_key(config.dedupe_key, body | params)
    if key and (first := await tx.value(_FIRST_WITH_KEY, trigger_id=trigger.id, key=key)):
        reason = "An earlier delivery had the same dedupeKey."
        return Receipt(outcome=Fate.DUPLICATE, reason=reason, run_ids=first.run_ids)

    firing = spawning.Firing(params, trigger_id=trigger.id)
    receipt = Receipt.of(await spawning.spawn_for(tx, definition, firing, spawning.targets(definition)))
    if not receipt.run_ids:
        raise Invalid(receipt.reason)
    if key:
        window = {
            "receipt": receipt,
            "expires_at": func.now() + timedelta(seconds=config.dedupe_window_seconds),
        }
        opened = insert(DedupeKey).values(trigger_id=trigger.id, key=key, **window)
        await tx.execute(opened.on_conflict_do_update(index_elements=["trigger_id", "key"], set_=window))
    return receipt
