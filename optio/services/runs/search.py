"""Finding tasks of every type."""

import base64
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import ConfigDict, Field
from sqlalchemy import ColumnElement, Select, Text, bindparam, cast, false, func, select, tuple_, type_coerce
from sqlalchemy.dialects.postgresql import JSONB

from optio.db import runs
from optio.db.database import Queries
from optio.db.tables import HAS_INDEXED_WORDS, Definition, Run
from optio.domain.access import Caller
from optio.domain.definitions import DefinitionType
from optio.domain.errors import Invalid
from optio.domain.runs import ENDED, Kind, State
from optio.domain.values import AnyCase, Moment, Record, RepoUrl

PAGE = 50
_IS_NOT_INDEXED = Run.state.in_(sorted(set(State) - ENDED - {State.QUEUED}))

Amount = Annotated[Decimal, Field(ge=0, le=10**12, decimal_places=12)]
TypeFilter = Annotated[
    Literal["repo-task", "repo-blueprint", "standalone", "workflow-run", "app-task", "run", "all"], AnyCase
]
Conditions = list[ColumnElement[bool]]


class Filters(Record):
    q: str | None = None
    """Part of the title, name or prompt, in any case."""
    id_prefix: Annotated[str, AnyCase, Field(pattern=r"^[0-9a-f-]{1,36}$")] | None = None
    state: Annotated[State, AnyCase] | None = None
    repo_url: RepoUrl | None = None
    agent_type: Annotated[str, AnyCase] | None = None
    task_type: Annotated[str, AnyCase] | None = None
    author: UUID | None = None
    cost_min: Amount | None = None
    cost_max: Amount | None = None
    created_after: Moment | None = None
    since: Moment | None = None
    """The same as `createdAfter`."""
    created_before: Moment | None = None
    limit: int = Field(PAGE, ge=1, le=1000)

    def on_runs(self) -> Conditions:
        return [
            *self._on_either(Run, Run.title, Run.prompt),
            *_given(Run.state.__eq__, self.state),
            *_given(Run.repo_url.__eq__, self.repo_url),
            *_given(cast(Run.agent_type, Text).__eq__, self.agent_type),
            *_given(Run.cost_usd.__ge__, self.cost_min),
            *_given(Run.cost_usd.__le__, self.cost_max),
            *_given(cast(Run.task_type, Text).__eq__, self.task_type),
        ]

    def on_definitions(self) -> Conditions:
        if (self.state, self.task_type, self.cost_min, self.cost_max) != (None,) * 4:
            return [false()]
        settings = type_coerce(Definition.settings, JSONB)
        agent_type = func.coalesce(settings["agentType"].astext, "claude-code")
        return [
            *self._on_either(Definition, Definition.name, settings["prompt"].astext),
            *_given(agent_type.__eq__, self.agent_type),
            *_given(
                lambda url: (settings["repoUrl"].astext == url) | settings["repoUrls"].has_key(url),
                self.repo_url,
            ),
        ]

    def _on_either(self, table: type[Run] | type[Definition], title: Any, prompt: Any) -> Conditions:
        digits = self.id_prefix and self.id_prefix.replace("-", "")[:32]
        return [
            *_given(
                lambda q: title.icontains(q, autoescape=True) | prompt.icontains(q, autoescape=True), self.q
            ),
            *_given(
                lambda start: table.id.between(UUID(start.ljust(32, "0")), UUID(start.ljust(32, "f"))), digits
            ),
            *_given(table.created_by.__eq__, self.author),
            *_given(table.created_at.__ge__, self.created_after or self.since),
            *_given(table.created_at.__le__, self.created_before),
        ]


class Paging(Filters):
    model_config = ConfigDict(frozen=True)
    offset: int = Field(0, ge=0, le=10**9)


def _given(condition: Callable[[Any], ColumnElement[bool]], value: object) -> Conditions:
    return [] if value is None else [condition(value)]


async def find(
    db: Queries,
    caller: Caller,
    of_type: str,
    filters: Filters,
    offset: int = 0,
    cursor: str | None = None,
) -> tuple[list[Run | Definition], bool]:
    """A page, newest first, and whether there are more.

    `run` is every kind of run, and `all` is every task, which leaves out standalone tasks' runs.
    """
    kinds = [
        kind
        for kind in Kind
        if of_type in (kind, "run") or (of_type == "all" and kind is not Kind.STANDALONE_RUN)
    ]
    types = [kind for kind in DefinitionType if of_type in (kind, "all")]
    parts: list[list[Any]] = [[HAS_INDEXED_WORDS], [_IS_NOT_INDEXED]] if filters.q else [[]]
    sources: list[tuple[Any, Conditions]] = [
        (Run, [Run.kind == kind, *part, *filters.on_runs()]) for kind in kinds for part in parts
    ]
    sources += [(Definition, [Definition.type.in_(types), *filters.on_definitions()])] if types else []
    # With one source the database skips the offset. With two, only their merged order can.
    skipped = offset if len(sources) == 1 else 0
    found: list[Run | Definition] = []
    for table, conditions in sources:
        query = select(table).where(table.workspace_id == caller.workspace_id, *conditions)
        if cursor:
            query = query.where(tuple_(table.created_at, table.id) < _read_cursor(cursor))
        query = query.order_by(table.created_at.desc(), table.id.desc())
        found += await db.all(query.offset(skipped).limit(offset - skipped + filters.limit + 1))
    found = sorted(found, key=lambda row: (row.created_at, row.id), reverse=True)[offset - skipped :]
    return found[: filters.limit], len(found) > filters.limit


async def versions_of_runs(db: Queries, workspace_id: UUID, definition_id: UUID, paging: Paging) -> list[str]:
    query = _versions_of_runs(paging)
    return (await db.value(query, definition=definition_id, workspace=workspace_id) or "").split()


@lru_cache(64)
def _versions_of_runs(paging: Paging) -> Select[str]:
    """As one value, which is far quicker to read than a row for each."""
    own = select(runs.VERSION).where(
        Run.definition_id == bindparam("definition"),
        Run.workspace_id == bindparam("workspace"),
        *paging.on_runs(),
    )
    page = own.order_by(Run.created_at.desc(), Run.id.desc()).offset(paging.offset).limit(paging.limit)
    return select(func.array_to_string(func.array(page.scalar_subquery()), " "))


async def page_of(db: Queries, definition: Definition, cursor: str | None) -> tuple[list[Run], bool]:
    """Its runs, newest first, and whether there are more."""
    own = select(Run).where(Run.definition_id == definition.id)
    if cursor:
        own = own.where(tuple_(Run.created_at, Run.id) < _read_cursor(cursor))
    found = await db.all(own.order_by(Run.created_at.desc(), Run.id.desc()).limit(PAGE + 1))
    return found[:PAGE], len(found) > PAGE


def cursor_after(row: Run | Definition) -> str:
    return base64.urlsafe_b64encode(f"{row.created_at.isoformat()} {row.id}".encode()).decode()


def _read_cursor(cursor: str) -> tuple[datetime, UUID]:
    try:
        created_at, row_id = base64.urlsafe_b64decode(cursor).decode().split(" ")
        return datetime.fromisoformat(created_at), UUID(row_id)
    except ValueError:
        raise Invalid("That cursor is not a nextCursor from an earlier answer.") from None
