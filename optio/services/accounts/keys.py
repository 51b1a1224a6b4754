"""API keys, and finding the caller behind one. Only a key's digest is stored."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from uuid import UUID

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update
from sqlalchemy.orm import aliased

from optio.db import feed
from optio.db.database import Queries
from optio.db.tables import ApiKey, Install, Member
from optio.domain.access import Caller, Role, new_token
from optio.domain.errors import Invalid, NotFound, Unauthenticated
from optio.services.accounts import agents, members

SOCKET_TICKET_LIFE = timedelta(seconds=30)
_LAST_USE_PRECISION = timedelta(minutes=1)


class KeyPurpose(StrEnum):
    PERSONAL = "personal"
    ADMIN_TOKEN = "admin-token"
    SOCKET = "socket"
    """A ticket. Its name is the id of the key that asked for it, so that its socket ends with that key."""


_SOURCE = aliased(ApiKey)
_HAS_ITS_SOURCE = (
    ApiKey.made_from.is_(None) | select(_SOURCE.id).where(_SOURCE.digest == ApiKey.made_from).exists()
)
_IS_LIVE = (ApiKey.expires_at.is_(None) | (ApiKey.expires_at > func.now())) & _HAS_ITS_SOURCE
# A workspace that the caller names wins, if they belong to it.
_CALLER = (
    select(ApiKey.id, ApiKey.purpose, ApiKey.name, ApiKey.last_used_at, *members.STANDING)
    .join(Member, Member.user_id == ApiKey.user_id)
    .where(
        ApiKey.digest == bindparam("digest"),
        _IS_LIVE,
        (Member.workspace_id == ApiKey.workspace_id) | (Member.workspace_id == bindparam("workspace_id")),
    )
    .order_by(Member.workspace_id == ApiKey.workspace_id)
)


def digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


async def authenticate(
    db: Queries, token: str, workspace_id: UUID | None, *, for_socket: bool = False
) -> Caller:
    found = await db.row(_CALLER, digest=digest(token), workspace_id=workspace_id)
    if found and found.purpose == KeyPurpose.SOCKET:
        ticket = delete(ApiKey).where(ApiKey.id == found.id).returning(ApiKey.id)
        found = found if for_socket and await db.value(ticket) is not None else None
    if not found and (agent := await agents.holder_of(db, digest(token))):
        return agent
    if not found:
        raise Unauthenticated("That token is unknown, expired or revoked.")
    if not found.last_used_at or datetime.now(UTC) - found.last_used_at > _LAST_USE_PRECISION:
        await db.execute(update(ApiKey).where(ApiKey.id == found.id).values(last_used_at=func.now()))
    key_id = found.id if found.purpose != KeyPurpose.SOCKET else UUID(found.name) if found.name else None
    return replace(members.caller_from(found), key_id=key_id)


def revocation_hint(key_id: UUID) -> str:
    return feed.about("key", key_id)


async def confirm(db: Queries, caller: Caller) -> None:
    """For a connection that outlasts its request: raise if its person has lost their key or their access."""
    holder = select(Member).join(ApiKey, ApiKey.user_id == Member.user_id)
    member = await db.first(
        holder.where(ApiKey.id == caller.key_id, _IS_LIVE, Member.workspace_id == caller.workspace_id)
    )
    if not member:
        raise Unauthenticated("That token has expired or been revoked.")
    replace(members.caller_from(member), apps_only=member.apps_only and not caller.apps_only).require(
        Role.VIEWER
    )


async def first_owner(db: Queries, workspace_id: UUID | None = None) -> Caller:
    memberships = select(Member).join(Install, Install.owner_id == Member.user_id)
    member = await db.one(
        memberships.order_by(Member.workspace_id != workspace_id, Member.created_at).limit(1)
    )
    return members.caller_from(member)


async def create(
    db: Queries,
    holder: Caller,
    name: str,
    token: str,
    expires_at: datetime | None = None,
    purpose: KeyPurpose = KeyPurpose.PERSONAL,
    *,
    made_from: bytes | None = None,
) -> ApiKey:
    if expires_at and expires_at <= datetime.now(UTC):
        raise Invalid("expiresAt is in the past.")
    return await db.one(
        insert(ApiKey).returning(ApiKey),
        user_id=holder.user_id,
        workspace_id=holder.workspace_id,
        purpose=purpose,
        name=name,
        prefix=token[: min(14, len(token) // 4)],
        digest=digest(token),
        expires_at=expires_at,
        made_from=made_from,
    )


async def socket_ticket(db: Queries, caller: Caller) -> str:
    await db.execute(
        delete(ApiKey).where(ApiKey.purpose == KeyPurpose.SOCKET, ApiKey.expires_at < func.now())
    )
    token = new_token()
    expires_at = datetime.now(UTC) + SOCKET_TICKET_LIFE
    await create(db, caller, str(caller.key_id or ""), token, expires_at, KeyPurpose.SOCKET)
    return token


async def listing(db: Queries, caller: Caller) -> list[ApiKey]:
    own = select(ApiKey).where(ApiKey.user_id == caller.user_id, ApiKey.purpose == KeyPurpose.PERSONAL)
    return await db.all(own.where(_HAS_ITS_SOURCE).order_by(ApiKey.created_at.desc()))


async def revoke(db: Queries, caller: Caller, key_id: UUID) -> None:
    if not await end(db, ApiKey.id == key_id, ApiKey.user_id == caller.user_id):
        raise NotFound("You have no API key with that id.")


async def end(db: Queries, *which: ColumnElement[bool]) -> bool:
    """Delete these keys and the browser sessions made from them, and close what they hold open."""
    chosen = select(ApiKey.digest).where(*which).correlate(None)
    doomed = delete(ApiKey).where(ApiKey.digest.in_(chosen) | ApiKey.made_from.in_(chosen))
    ended = await db.values(doomed.returning(ApiKey.id))
    db.hint(*map(revocation_hint, ended))
    return bool(ended)
