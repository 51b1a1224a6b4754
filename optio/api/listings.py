"""Lists of runs, which dashboards ask for again and again."""

from functools import lru_cache
from typing import Annotated
from uuid import UUID

from fastapi import Depends, Request
from sqlalchemy import select
from starlette.datastructures import QueryParams

from optio.api.views import task_view
from optio.db.database import Queries
from optio.db.runs import VERSION
from optio.db.tables import Run
from optio.services.runs import search

_CACHE_BYTES = 16 << 20


async def _paging(request: Request) -> search.Paging:
    return _read_paging(request.scope["query_string"])


@lru_cache(64)
def _read_paging(query: bytes) -> search.Paging:
    return search.Paging.model_validate(dict(QueryParams(query)))


Paging = Annotated[search.Paging, Depends(_paging)]
"""In place of `Query()`, whose look at each field's type takes half of such a request's time."""

_FIELDS = search.Paging.model_json_schema(ref_template="#/components/schemas/{model}")["properties"]
PAGING_DESCRIBED = {
    "parameters": [{"name": name, "in": "query", "schema": rule} for name, rule in _FIELDS.items()]
}


class Written:
    """Runs as JSON. Each version of a row is written out once, since most never change again."""

    def __init__(self) -> None:
        self._texts: dict[str, bytes] = {}
        self._bytes = 0

    async def array(self, db: Queries, versions: list[str]) -> bytes:
        found = {version: self._texts.get(version) for version in versions}
        if unknown := {
            UUID(version.partition("/")[0]): version for version, text in found.items() if not text
        }:
            rows = await db.execute(select(Run, VERSION).where(Run.id.in_(unknown)))
            for run in rows:
                found[unknown[run.id]] = self._keep(run.version, task_view(run).model_dump_json().encode())
        return b"[%b]" % b",".join(filter(None, found.values()))

    def _keep(self, version: str, text: bytes) -> bytes:
        if self._bytes > _CACHE_BYTES:
            self._texts, self._bytes = {}, 0
        self._texts[version], self._bytes = text, self._bytes + len(text)
        return text
