"""SQLAlchemy builds each statement and knows its types, and the driver runs it.

Its own engine more than doubles the CPU that a statement takes, and a run makes dozens of them.
Two of the names used here are private to SQLAlchemy, so its minor version is pinned.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any

import psycopg
from cachetools import LRUCache
from sqlalchemy import Executable
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

_DIALECT = PGDialect_psycopg(dbapi=psycopg, paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

Cursor = psycopg.AsyncRawCursor[tuple[Any, ...]]


class _Compiled:
    """Serves every statement that differs from the first only in its values."""

    def __init__(self, statement: Any, shape: Any, names: list[str]) -> None:
        self._sql = statement.compile(dialect=_DIALECT, cache_key=shape, column_keys=names)
        self._writers = {
            name: (bind.expanding, write)
            for bind, name in self._sql.bind_names.items()
            if (write := bind.type.dialect_impl(_DIALECT).bind_processor(_DIALECT))
        }
        self._types = [column.type for column in self._sql._result_columns]
        self._make_row: Callable[[tuple[Any, ...]], Any] | None = None

    async def run(self, cursor: Cursor, shape: Any, given: Mapping[str, Any]) -> list[Any]:
        values = self._sql.construct_params(given, shape and shape.bindparams, escape_names=False)
        for column in self._sql.insert_prefetch:
            default = column.default
            values[column.key] = default.arg(None) if default.is_callable else default.arg
        for name, (is_list, write) in self._writers.items():
            values[name] = list(map(write, values[name])) if is_list else write(values[name])
        if self._sql.post_compile_params:  # an IN, which takes a placeholder for each item
            expanded = self._sql.construct_expanded_state(values)
            await cursor.execute(expanded.statement, expanded.positional_parameters)
        else:
            await cursor.execute(self._sql.string, [values[name] for name in self._sql.positiontup])
        if cursor.rownumber is None:
            return []
        self._make_row = self._make_row or self._row_maker(cursor.description or [])
        return list(map(self._make_row, await cursor.fetchall()))

    def _row_maker(self, columns: list[psycopg.Column]) -> Callable[[tuple[Any, ...]], Any]:
        row = namedtuple("Row", [column.name for column in columns], rename=True)  # type: ignore[misc]
        readers = [
            (place, read)
            for place, (column, kind) in enumerate(zip(columns, self._types, strict=bool(self._types)))
            if (read := kind.dialect_impl(_DIALECT).result_processor(_DIALECT, column.type_code))
        ]

        def make(stored: tuple[Any, ...]) -> Any:
            values = list(stored)
            for place, read in readers:
                values[place] = read(values[place])
            return row._make(values)

        return make


_compiled = LRUCache[object, _Compiled](1000)


async def run(
    connection: psycopg.AsyncConnection, statement: Executable, values: Mapping[str, Any]
) -> list[Any]:
    """Its rows, as named tuples."""
    shape = statement._generate_cache_key()  # type: ignore[attr-defined]
    key = (shape.key if shape else statement, *values)
    if not (compiled := _compiled.get(key)):
        compiled = _compiled[key] = _Compiled(statement, shape, list(values))
    return await compiled.run(psycopg.AsyncRawCursor(connection), shape, values)
