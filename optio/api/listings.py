"""Lists of runs as JSON. A row is written out once for each version of it, since most never change again."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from sqlalchemy import select

from optio.api.views import task_view
from optio.db.database import Transaction
from optio.db.runs import VERSION
from optio.db.tables import Run

_CACHE_BYTES = 16 << 20
_written = LRUCache[str, bytes](_CACHE_BYTES, getsizeof=len)


async def as_json(tx: Transaction, listed: list[str]) -> bytes:
    found = {version: _written.get(version) for version in listed}
    if unknown := {UUID(version.partition("/")[0]): version for version, text in found.items() if not text}:
        rows: Iterable[Any] = await tx.execute(select(Run, VERSION).where(Run.id.in_(unknown)))
        for run in rows:
            found[unknown[run.id]] = text = task_view(run).model_dump_json().encode()
            if len(text) < _CACHE_BYTES:
                _written[run.version] = text
    return b"[%b]" % b",".join(filter(None, found.values()))
