"""Rate limits, counted in this process."""

import time
from collections import Counter
from collections.abc import Hashable

from starlette.requests import HTTPConnection

from optio.domain.errors import TooOften


class PerMinute:
    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._minute, self._counts = 0, Counter[Hashable]()

    def count(self, key: Hashable) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._counts = minute, Counter()
        self._counts[key] += 1
        if self._counts[key] > self._limit:
            raise TooOften(f"The limit is {self._limit} {self._what} a minute. Try again shortly.")


def remote_address(connection: HTTPConnection) -> str | None:
    """None for loopback, which no limit by address applies to."""
    host = connection.client.host if connection.client else None
    return None if host in ("127.0.0.1", "::1") else host
