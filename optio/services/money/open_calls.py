"""Model calls under way. Each is recorded before it is sent, so that no crash hides its cost."""

from datetime import timedelta
from uuid import UUID

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Queries
from optio.db.tables import OpenCall, Turn

_GRACE = timedelta(seconds=10)
"""For a worker that is alive to charge a call that its turn's end cut off. It knows more of the answer."""

_OPEN = insert(OpenCall).on_conflict_do_nothing()


async def add(db: Queries, **columns: object) -> None:
    await db.execute(_OPEN, columns)


async def remove(db: Queries, call_id: UUID) -> None:
    await db.execute(delete(OpenCall).where(OpenCall.id == call_id))


async def abandoned(db: Queries) -> list[OpenCall]:
    return await db.all(select(OpenCall).join(Turn).where(Turn.ended_at < func.now() - _GRACE))
