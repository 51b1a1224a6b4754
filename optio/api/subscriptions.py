"""Outgoing webhooks."""

from uuid import UUID

from optio.api.requests import Admin, Services, router
from optio.db.tables import Subscription
from optio.domain.notices import Preferences
from optio.domain.values import Instant, Record
from optio.services.operations import subscriptions

routes = router("/api/notifications", "Notifications")


class Webhook(Preferences):
    id: UUID
    host: str
    last_delivered_at: Instant | None
    last_error: str | None
    """Of the latest try, if that failed."""


class Added(Record):
    webhook: Webhook
    secret: str
    """Shown only here."""


class Webhooks(Record):
    webhooks: list[Webhook]


def _view(row: Subscription) -> Webhook:
    own = Webhook.model_fields.keys() - Preferences.model_fields.keys()
    return Webhook(**vars(row.preferences), **{name: getattr(row, name) for name in own})


@routes.get("")
async def listing(core: Services, caller: Admin) -> Webhooks:
    return Webhooks(webhooks=[_view(row) for row in await subscriptions.listing(core.db, caller)])


@routes.post("", status_code=201)
async def add(core: Services, caller: Admin, new: subscriptions.NewSubscription) -> Added:
    """Have Optio call a URL when a task needs a person, fails or merges."""
    return Added(webhook=_view(await subscriptions.add(core.db, core.vault, caller, new)), secret=new.secret)


@routes.delete("/{webhook_id}", status_code=204)
async def remove(core: Services, caller: Admin, webhook_id: UUID) -> None:
    await subscriptions.remove(core.db, caller, webhook_id)
