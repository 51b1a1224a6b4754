from types import SimpleNamespace

from optio.forges import quota
from optio.forges.quota import ENTRY_OVERHEAD_BYTES, Pauses, ReplyCache
from optio.forges.replies import Reply


def test_the_cache_forgets_what_was_used_least_recently():
    cache = ReplyCache(capacity=2 * ENTRY_OVERHEAD_BYTES + 100)
    for key in "aab":
        cache.put(key, Reply(200, {"etag": key}, key.encode()))
    cache.get("a")
    cache.put("c", Reply(200, {"etag": "c"}, b"c"))
    assert (cache.get("a").body, cache.get("b"), cache.get("c").body) == (b"a", None, b"c")


def test_a_pause_of_no_stated_length_doubles_until_a_call_gets_through(monkeypatch):
    lengths, pauses = [], Pauses()
    monkeypatch.setattr(quota, "time", SimpleNamespace(monotonic=lambda: sum(lengths)))
    for status in (429, 429, 429, 200, 429):
        for _call_in_flight in range(2):
            pauses.note("token", Reply(status, {}, b""))
        lengths.append(pauses.remaining("token"))
    assert lengths == [60, 120, 240, 0, 60]
