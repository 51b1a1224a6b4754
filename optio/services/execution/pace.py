"""Shares a worker's time among the logs that it follows."""

import asyncio
import time

_GAP_S = 0.008
_BURST = 10


class Pace:
    """A batch costs about the same however many lines it holds.

    So a few agents' lines are stored at once, and with many, each waits its turn and its lines gather.
    """

    def __init__(self) -> None:
        self._booked_to = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        self._booked_to = max(self._booked_to, now - _BURST * _GAP_S) + _GAP_S
        if self._booked_to > now:
            await asyncio.sleep(self._booked_to - now)
