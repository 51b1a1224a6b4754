"""A workspace's outgoing webhooks."""

import secrets
from typing import Annotated
from uuid import UUID, uuid4

from pydantic import Field, HttpUrl
from sqlalchemy import delete, insert, select

from optio.db.database import Queries
from optio.db.tables import Subscription
from optio.domain.access import Caller
from optio.domain.errors import Invalid, NotFound
from optio.domain.notices import Preferences
from optio.services.accounts.vault import Vault

MAX_PER_WORKSPACE = 20


class NewSubscription(Preferences):
    url: HttpUrl
    secret: Annotated[str, Field(min_length=16, max_length=500)] = Field(
        default_factory=lambda: secrets.token_hex(32)
    )
    """Signs each body. By default, one is made."""


async def listing(db: Queries, caller: Caller) -> list[Subscription]:
    own = select(Subscription).where(Subscription.workspace_id == caller.workspace_id)
    return await db.all(own.order_by(Subscription.created_at))


async def add(db: Queries, vault: Vault, caller: Caller, new: NewSubscription) -> Subscription:
    if len(await listing(db, caller)) >= MAX_PER_WORKSPACE:
        raise Invalid(f"A workspace may have {MAX_PER_WORKSPACE} outgoing webhooks.")
    subscription_id = uuid4()
    return await db.one(
        insert(Subscription).returning(Subscription),
        id=subscription_id,
        workspace_id=caller.workspace_id,
        preferences=Preferences.model_validate(new.model_dump()),
        host=new.url.host,
        sealed_url=vault.seal(str(new.url), subscription_id, "url"),
        sealed_secret=vault.seal(new.secret, subscription_id, "secret"),
    )


async def remove(db: Queries, caller: Caller, subscription_id: UUID) -> None:
    own = delete(Subscription).where(Subscription.workspace_id == caller.workspace_id)
    if not await db.value(own.where(Subscription.id == subscription_id).returning(Subscription.id)):
        raise NotFound("There is no outgoing webhook with that id.")
