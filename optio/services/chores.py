"""Work that a worker does again and again, beside Temporal's."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from optio.db.database import Unavailable
from optio.db.feed import Feed
from optio.domain.errors import OptioError

log = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[float | None]]
"""May return the seconds after which it wants to be done again."""


async def repeat(feed: Feed, chore: Chore, every_s: float, *hints: str) -> None:
    """Hints drive a chore. Its timer is the net for a hint that was lost."""
    with feed.listen(*hints) as listener:
        name, failures = getattr(chore, "func", chore).__qualname__, 0
        while True:
            try:
                wanted_s, failures = await chore(), 0
            except Exception as error:
                log_setback(name, error)
                wanted_s, failures = 0, failures + 1
                await asyncio.sleep(min(0.1 * 2 ** min(failures, 10), 5))
            await listener.wait(every_s if wanted_s is None else min(wanted_s, every_s))


def log_setback(what: str, error: Exception) -> None:
    is_foreseen = isinstance(error, OptioError | Unavailable)
    log.warning("%s will be tried again: %s", what, error, exc_info=not is_foreseen)
