"""Model calls under way. Each is recorded before it is sent, so that no crash hides its cost."""

from datetime import timedelta
from uuid import UUID

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Transaction
from optio.db.tables import OpenCall, Turn

_GRACE = timedelta(seconds=10)
"""For a worker that is alive to charge a call that its turn's end cut off. It knows more of the answer."""

_OPEN = insert(OpenCall).on_conflict_do_nothing()


async def add(tx: Transaction, **columns: object) -> None:
    await tx.execute(_OPEN, columns)


async def remove(tx: Transaction, call_id: UUID) -> None:
    await tx.execute(delete(OpenCall).where(OpenCall.id == call_id))


async def abandoned(tx: Transaction) -> list[OpenCall]:
    return await tx.all(select(OpenCall).join(Turn).where(Turn.ended_at < func.now() - _GRACE))
