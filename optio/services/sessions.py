"""Browser sessions. Each is an API key that expires, which its holder can see and revoke like any other."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, func, select

from optio.db.database import Transaction
from optio.db.tables import ApiKey
from optio.domain.access import Caller
from optio.services.accounts import keys

NAME = "Browser session"
LIFE = timedelta(days=30)


async def begin(
    tx: Transaction, caller: Caller, signed_in_with: str = "", life: timedelta = LIFE
) -> tuple[str, datetime]:
    """Its token and its end, which is no later than that of the token it was made from."""
    own = delete(ApiKey).where(ApiKey.user_id == caller.user_id, ApiKey.name == NAME)
    await tx.execute(own.where(ApiKey.expires_at < func.now()))
    limit = await tx.value(select(ApiKey.expires_at).where(ApiKey.digest == keys.digest(signed_in_with)))
    token, end = keys.new_token(), min(filter(None, [limit, datetime.now(UTC) + life])).astimezone(UTC)
    await keys.create(tx, caller, NAME, token, end)
    return token, end


async def end(tx: Transaction, token: str) -> None:
    await tx.execute(delete(ApiKey).where(ApiKey.digest == keys.digest(token), ApiKey.name == NAME))
