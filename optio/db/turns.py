"""Reading and stopping turns."""

from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, bindparam, select, update

from optio.db import feed
from optio.db.database import Queries
from optio.db.tables import Turn
from optio.domain.turns import Outcome

IS_LIVE = Turn.ended_at.is_(None)

_BY_ID = select(Turn).where(Turn.id == bindparam("id"))
_LIVE_OF_RUN = select(Turn).where(Turn.run_id == bindparam("run_id"), IS_LIVE)


async def find(db: Queries, turn_id: UUID) -> Turn | None:
    return await db.first(_BY_ID, id=turn_id)


async def live_of(db: Queries, run_id: UUID) -> Turn | None:
    return await db.first(_LIVE_OF_RUN, run_id=run_id)


async def amend(db: Queries, turn_id: UUID, *only_if: ColumnElement[bool], **changes: Any) -> Turn | None:
    """Change a live turn. None if it has ended, or a condition fails."""
    return await db.first(
        update(Turn).where(Turn.id == turn_id, IS_LIVE, *only_if).values(changes).returning(Turn)
    )


async def stop(db: Queries, turn_id: UUID, why: Outcome) -> None:
    """Revoke the turn's token now, and have a worker end its processes. The first reason stands."""
    await amend(db, turn_id, Turn.stopped.is_(None), stopped=why)
    db.hint(feed.STOPS, feed.about("stop", turn_id))
