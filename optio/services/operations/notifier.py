"""Sends notices until they are taken. A crash may repeat one, and never loses one."""

import asyncio
import hmac
import socket
from datetime import UTC, datetime, timedelta
from functools import partial
from ipaddress import ip_address

import aiohttp
from sqlalchemy import delete, func, select, update

from optio.db.columns import seconds_until
from optio.db.tables import Notice, Subscription
from optio.domain import egress, notices
from optio.domain.encoding import to_json
from optio.domain.notices import Announcement
from optio.services.core import Core

_TIMEOUT_S = 10
_BATCH = 20
_DUE = select(Notice.id).where(Notice.due_at <= func.now()).order_by(Notice.due_at).limit(_BATCH)
_CLAIM = (
    update(Notice)
    .where(Notice.id == func.any(func.array(_DUE.with_for_update(skip_locked=True).scalar_subquery())))
    .values(tries=Notice.tries + 1, due_at=func.now() + timedelta(seconds=3 * _TIMEOUT_S))
    .returning(Notice)
)


async def send_due(core: Core) -> float | None:
    """Returns the seconds until the next one is due."""
    claimed = await core.db.all(_CLAIM)
    await asyncio.gather(*(_send(core, notice) for notice in claimed))
    return await core.db.value(select(seconds_until(Notice.due_at)))


async def _send(core: Core, notice: Notice) -> None:
    subscription = await core.db.first(select(Subscription).where(Subscription.id == notice.subscription_id))
    if not subscription:
        return
    failure = await _post(core, subscription, notice)
    if failure and datetime.now(UTC) - notice.created_at < notices.GIVE_UP_AFTER:
        later = func.now() + notices.pause_after(notice.tries)
        await core.db.execute(update(Notice).where(Notice.id == notice.id).values(due_at=later))
    else:
        await core.db.execute(delete(Notice).where(Notice.id == notice.id))
    result = {"last_error": failure} | ({} if failure else {"last_delivered_at": func.now()})
    await core.db.execute(update(Subscription).where(Subscription.id == subscription.id).values(result))


async def _post(core: Core, subscription: Subscription, notice: Notice) -> str | None:
    """Returns what went wrong, in words that hold no part of the address but its host."""
    page = core.settings.public_url and f"{core.settings.public_url}/tasks/{notice.subject.id}"
    task = notice.subject.model_copy(update={"url": page})
    news = Announcement(id=notice.id, event=notice.event, created_at=notice.created_at, task=task)
    is_slack = subscription.preferences.format == "slack"
    body = to_json(notices.for_slack(news) if is_slack else news.model_dump(mode="json"))
    secret = core.vault.open(subscription.sealed_secret, subscription.id, "secret")
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": str(notice.id),
        "X-Optio-Signature": hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
    vetted = partial(_vetted_socket, allow_internal=subscription.preferences.allow_internal)
    url = core.vault.open(subscription.sealed_url, subscription.id, "url")
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(socket_factory=vetted),
                timeout=aiohttp.ClientTimeout(_TIMEOUT_S),
            ) as http,
            http.post(url, data=body, headers=headers, allow_redirects=False) as answer,
        ):
            return None if 200 <= answer.status < 300 else f"{subscription.host} answered {answer.status}."
    except aiohttp.ClientConnectorError as error:
        return f"Cannot reach {subscription.host}: {error.os_error.strerror or error.os_error}"
    except UnicodeError:  # the resolver's word for a name with an empty or overlong part
        return f"{subscription.host} is not a host's name."
    except (aiohttp.ClientError, TimeoutError):
        return f"{subscription.host} gave no answer."


def _vetted_socket(found: aiohttp.AddrInfoType, *, allow_internal: bool) -> socket.socket:
    """Judges the very address that is dialled, so that a name cannot change its meaning in between."""
    family, kind, protocol, _, (host, *_) = found
    if reason := egress.refusal_to_notify(ip_address(host), allow_internal=allow_internal):
        raise OSError(reason)
    return socket.socket(family, kind, protocol)
