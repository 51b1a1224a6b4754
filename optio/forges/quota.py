"""Spends as little of a credential's quota as possible, and none while its host has asked for a pause."""

import re
import time
import zlib
from collections.abc import Hashable

from cachetools import LRUCache
from prometheus_client import Gauge

from optio.forges.replies import Reply

CACHE_BYTES = 32 << 20
ENTRY_OVERHEAD_BYTES = 1024
FIRST_PAUSE_SECONDS = 60
LONGEST_PAUSE_SECONDS = 3600

_TOO_FAST = re.compile("rate limit|submitted too quickly", re.IGNORECASE)  # the second is for new content
_REMAINING = Gauge(
    "optio_host_quota_remaining", "Requests left, by the host's latest answer.", ["host", "secret"]
)


def note_remaining(host: str, secret_name: str, reply: Reply) -> None:
    if (remaining := reply.number("x-ratelimit-remaining")) is not None:
        _REMAINING.labels(host, secret_name).set(remaining)


class ReplyCache:
    """The most recently used answers that have an ETag. Asking whether one still holds costs no quota."""

    def __init__(self, capacity: int = CACHE_BYTES) -> None:
        self._packed = LRUCache[Hashable, Reply](capacity, getsizeof=_size)

    def get(self, key: Hashable) -> Reply | None:
        if not (packed := self._packed.get(key)):
            return None
        return Reply(packed.status, packed.headers, zlib.decompress(packed.body))

    def put(self, key: Hashable, reply: Reply) -> None:
        self._packed.pop(key, None)
        headers = {name: reply.headers.get(name, "") for name in ("etag", "link", "x-total-count")}
        # Answers are mostly repeated URLs, and a thousand idle pull requests must fit.
        packed = Reply(reply.status, headers, zlib.compress(reply.body, 1))
        if _size(packed) <= self._packed.maxsize:
            self._packed[key] = packed


def _size(reply: Reply) -> int:
    return len(reply.body) + ENTRY_OVERHEAD_BYTES


class Pauses:
    """Carrying on while rate-limited risks a ban, so a limit stops every use of the account."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, tuple[float, float]] = {}  # when each ends, and how long it was

    def remaining(self, account: Hashable) -> float:
        end, _ = self._latest.get(account, (0, 0))
        return max(0, end - time.monotonic())

    def note(self, account: Hashable, reply: Reply) -> bool:
        """Whether the reply was a rate limit."""
        if not _is_rate_limit(reply):
            if not self.remaining(account):
                self._latest.pop(account, None)
            return False
        if not self.remaining(account):  # calls that were in flight together are one offence
            _, previous = self._latest.get(account, (0, 0))
            growing = min(max(FIRST_PAUSE_SECONDS, 2 * previous), LONGEST_PAUSE_SECONDS)
            length = _stated_wait(reply) or growing
            self._latest[account] = (time.monotonic() + length, length)
        return True


def _is_rate_limit(reply: Reply) -> bool:
    if reply.status == 403 and _stated_wait(reply) is not None:
        return True
    return reply.status == 429 or (reply.status in (403, 422) and bool(_TOO_FAST.search(reply.reason)))


def _stated_wait(reply: Reply) -> float | None:
    if (seconds := reply.number("retry-after")) is not None:
        return max(1, seconds)
    if reply.number("x-ratelimit-remaining") == 0 and (reset := reply.number("x-ratelimit-reset")):
        return max(1, reset - time.time())
    return None
