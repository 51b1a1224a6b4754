"""Where webhooks arrive. Their proof is the trigger's secret or its path, and no API token."""

from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request

from optio.api.rates import PerMinute
from optio.api.requests import Services, read_at_most, router
from optio.domain.encoding import Json
from optio.domain.errors import Conflict, Invalid, TooLarge, TooOften, Unauthenticated
from optio.domain.triggers import Fate, Webhook
from optio.domain.webhooks import MAX_BODY_BYTES, verify
from optio.services.automation import triggers, webhooks

routes = router("/api/hooks", "Triggers")

_FATE_OF = {Unauthenticated: Fate.REFUSED, TooLarge: Fate.REFUSED, TooOften: Fate.THROTTLED}


class Rates:
    def __init__(self) -> None:
        self.deliveries = PerMinute(600, "deliveries to one webhook")
        self.listed_refusals = PerMinute(20, "refusals")  # so that a flood of them costs no writes


@routes.post("/{path:path}", status_code=202, responses={202: {"model": webhooks.Taken}})
async def deliver(
    core: Services,
    request: Request,
    path: str,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Json:
    """The body is a JSON object or a form."""
    rates: Rates = request.app.state.hook_rates
    trigger = await webhooks.at_path(core.db, path.strip("/"))
    assert isinstance(trigger.settings, Webhook)
    try:
        body = await read_at_most(request, MAX_BODY_BYTES)
        if secret := triggers.secret_of(core.vault, trigger):
            verify(secret, request.headers, body, trigger.settings.config.signature_header)
        rates.deliveries.count(trigger.id)  # only now, so that a stranger cannot use the limit up
        async with core.db.transaction() as tx:
            return await webhooks.take(
                tx, trigger.id, body, request.headers.get("content-type"), idempotency_key
            )
    except (Unauthenticated, TooLarge, TooOften, Invalid, Conflict) as error:
        outcome = _FATE_OF.get(type(error), Fate.FAILED)
        with suppress(TooOften):
            if outcome is not Fate.FAILED:
                rates.listed_refusals.count((trigger.id, outcome))
            async with core.db.transaction() as tx:
                await webhooks.turn_away(tx, trigger.id, outcome, str(error))
        raise
