"""A fault in Optio itself must not hold a slot for ever, with nothing to show for it."""

from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import TypeVar
from uuid import UUID

from optio.db import turns
from optio.db.database import Database, Unavailable
from optio.domain.errors import Curable
from optio.domain.turns import incurable

T = TypeVar("T")

MAX_TRIES = 5


def ending_the_turn(
    db: Database, step: Callable[[UUID], Awaitable[T]]
) -> Callable[[UUID], Coroutine[None, None, T]]:
    """The step, such that its turn fails once it has raised something unforeseen several times in a row."""
    failures = Counter[UUID]()

    async def guarded(turn_id: UUID) -> T:
        earlier = failures.pop(turn_id, 0)
        try:
            return await step(turn_id)
        except (Curable, Unavailable):
            raise
        except Exception as error:
            if earlier + 1 < MAX_TRIES:
                failures[turn_id] = earlier + 1
                raise
            # Only its kind, since its text could hold anything.
            cause = error.strerror if isinstance(error, OSError) else None
            why = incurable(
                f"Optio itself failed ({cause or type(error).__name__}). Its log has the details."
            )
            async with db.transaction() as tx:
                await turns.stop(tx, turn_id, why)
                await turns.amend(tx, turn_id, outcome=why)
            raise

    return guarded
