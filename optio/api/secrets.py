"""Secrets."""

from uuid import UUID

from pydantic import Field

from optio.api.requests import Admin, Member, Services, router
from optio.domain.secrets import GLOBAL, Scope, SecretName, SecretValue
from optio.domain.values import Instant, Record
from optio.services.accounts.credentials import Validation, validate

routes = router("/api/secrets", "Secrets")


class NewSecret(Record):
    name: SecretName
    value: SecretValue
    scope: Scope = GLOBAL
    """`global`, `user` or a repo's URL."""


class Stored(Record):
    name: str
    scope: str
    validation: Validation | None = Field(exclude_if=lambda validation: validation is None)


class SecretView(Record):
    id: UUID
    name: str
    scope: str
    user_id: UUID | None
    created_at: Instant
    updated_at: Instant


class Secrets(Record):
    secrets: list[SecretView]


@routes.post("", status_code=201)
async def store(core: Services, caller: Admin, new: NewSecret) -> Stored:
    """Set or replace a secret. A credential is tried against its service, and kept even if that fails."""
    async with core.db.transaction() as tx:
        await core.secrets.store(tx, caller, new.name, new.scope, new.value)
    return Stored(
        name=new.name,
        scope=new.scope,
        validation=await validate(core, caller, new.name, new.scope, new.value),
    )


@routes.get("")
async def listing(core: Services, caller: Member, scope: Scope | None = None) -> Secrets:
    """Names only."""
    rows = await core.secrets.listing(core.db, caller, scope)
    return Secrets(secrets=rows)


@routes.delete("/{name}", status_code=204)
async def remove(core: Services, caller: Admin, name: SecretName, scope: Scope = GLOBAL) -> None:
    async with core.db.transaction() as tx:
        await core.secrets.remove(tx, caller, name, scope)
