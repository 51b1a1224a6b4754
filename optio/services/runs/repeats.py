"""`Idempotency-Key`: a repeated request gets the first answer, and starts nothing."""

from collections.abc import Awaitable, Callable
from uuid import UUID

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Transaction
from optio.db.tables import Answer
from optio.domain.encoding import Json
from optio.domain.errors import Conflict


async def once(
    tx: Transaction, user_id: UUID, key: str, request_digest: bytes, work: Callable[[], Awaitable[Json]]
) -> Json:
    """`work` shares the transaction, so a simultaneous repeat waits on the key and then finds the answer."""
    is_ours = (Answer.user_id == user_id) & (Answer.key == key)
    claim = insert(Answer).values(user_id=user_id, key=key, request_digest=request_digest)
    if await tx.value(claim.on_conflict_do_nothing().returning(Answer.key)):
        body = await work()
        await tx.execute(update(Answer).where(is_ours).values(body=body))
        return body
    first = await tx.one(select(Answer).where(is_ours))
    if first.request_digest != request_digest:
        raise Conflict("That Idempotency-Key was already used for a different request.")
    return first.body or {}
