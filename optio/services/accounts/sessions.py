"""Browser sessions. Each is an API key that expires, which its holder can see and revoke like any other."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, func, select

from optio.db.database import Queries, Transaction
from optio.db.tables import ApiKey
from optio.domain.access import Caller, new_token
from optio.domain.errors import Unauthenticated
from optio.services.accounts import keys

NAME = "Browser session"


async def begin(tx: Transaction, caller: Caller, life: timedelta) -> tuple[str, datetime]:
    """Its token and its end. It expires with the token that it was made from, and is revoked with it."""
    own = delete(ApiKey).where(ApiKey.user_id == caller.user_id, ApiKey.name == NAME)
    await tx.execute(own.where(ApiKey.expires_at < func.now()))
    token, end, made_from = new_token(), datetime.now(UTC) + life, None
    if caller.key_id:
        source = await tx.first(select(ApiKey).where(ApiKey.id == caller.key_id))
        if not source:
            raise Unauthenticated("That token has just been revoked.")
        made_from, end = source.made_from or source.digest, min(end, source.expires_at or end).astimezone(UTC)
    await keys.create(tx, caller, NAME, token, end, made_from=made_from)
    return token, end


async def end(db: Queries, token: str) -> None:
    await keys.end(db, ApiKey.digest == keys.digest(token), ApiKey.name == NAME)
