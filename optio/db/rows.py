"""The rows of data tables, each in a typed PostgreSQL table.

Tables are named by their ids and columns by their positions, so no text of a user's is ever part of the SQL.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

from psycopg import IntegrityError
from sqlalchemy import text

from optio.db.database import Lock, Transaction
from optio.db.tables import DataTable
from optio.domain.access import Caller
from optio.domain.apps.fields import SYSTEM_FIELDS, TEXTUAL, DataField, FieldKind
from optio.domain.encoding import Json, to_json
from optio.domain.errors import Invalid
from optio.domain.values import instant

MAX_FILTER_DEPTH, MAX_CONDITIONS, MAX_IN = 8, 64, 1000

_TYPES = {
    FieldKind.INTEGER: "bigint",
    FieldKind.DECIMAL: "numeric",
    FieldKind.BOOLEAN: "boolean",
    FieldKind.DATE: "date",
    FieldKind.DATETIME: "timestamptz(3)",
    FieldKind.JSON: "jsonb",
    FieldKind.MULTI_SELECT: "text[]",
    FieldKind.RELATION: "uuid",
} | dict.fromkeys(TEXTUAL, "text")
_COMPARISONS = {"eq": "=", "neq": "IS DISTINCT FROM", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_OPERATORS = (*_COMPARISONS, "in", "contains", "starts_with", "is_null", "is_not_null")
_TOUCHED = "updated_at = greatest(clock_timestamp(), updated_at + interval '1 ms')"


def _number(value: Decimal) -> float:
    return int(value) if abs(value) < 2**63 and value == int(value) else float(value)


_AS_JSON: dict[FieldKind, Callable[[Any], Any]] = {
    FieldKind.DECIMAL: _number,
    FieldKind.DATE: str,
    FieldKind.DATETIME: instant,
    FieldKind.RELATION: str,
}


def _name_of(table_id: UUID) -> str:
    return f"optio_data.t{table_id.hex}"


class Rows:
    """Values come and go in JSON's types, and by their fields' names."""

    def __init__(self, tx: Transaction, table: DataTable) -> None:
        self._tx, self._table, self.shape = tx, _name_of(table.id), table.shape
        self._fields = {field.name: field for field in (*SYSTEM_FIELDS, *self.shape.fields)}
        self._columns = {field.name: field.name for field in SYSTEM_FIELDS}
        self._columns |= {name: f"c{position}" for position, name in enumerate(self.shape.field_names)}
        self._all = ["id", *self.shape.field_names, *(field.name for field in SYSTEM_FIELDS[1:])]

    async def create(self) -> None:
        await self._tx.lock(Lock.MIGRATION)  # IF NOT EXISTS does not hold against a simultaneous twin
        await self._run("CREATE SCHEMA IF NOT EXISTS optio_data")
        await self._run(f"""
            CREATE TABLE {self._table} (
                id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
                seq bigint GENERATED ALWAYS AS IDENTITY,
                created_at timestamptz(3) NOT NULL DEFAULT statement_timestamp(),
                updated_at timestamptz(3) NOT NULL DEFAULT statement_timestamp(),
                created_by_kind text NOT NULL,
                created_by_id text NOT NULL
            )""")
        await self._run(f"CREATE INDEX ON {self._table} (created_at, seq)")

    async def add_column(self, field: DataField, related_id: UUID | None) -> None:
        column, on_delete = self._columns[field.name], "NO ACTION" if field.required else "SET NULL"
        link = f"REFERENCES {_name_of(related_id)} ON DELETE {on_delete}" if related_id else ""
        await self._run(f"ALTER TABLE {self._table} ADD {column} {_TYPES[field.kind]} {link}")
        if related_id:
            await self._run(f"CREATE INDEX ON {self._table} ({column})")

    async def get(self, row_id: UUID) -> Json | None:
        found = await self._run(
            f"SELECT {self._list(self._all)} FROM {self._table} WHERE id = :id", id=row_id
        )
        return next(iter(self._as_json(found, self._all)), None)

    async def page(
        self,
        where: Any,
        order: Sequence[tuple[str, str]],
        limit: int,
        offset: int,
        names: Sequence[str] | None,
    ) -> list[Json]:
        """`order` holds names, each with `asc` or `desc`. Ties are in the order of insertion."""
        names, (condition, values) = names or self._all, self._where(where)
        keys = [f"{self._column(name)} {'DESC' if way == 'desc' else 'ASC'}" for name, way in order]
        keys.append("seq DESC" if order[-1] == ("created_at", "desc") else "seq")
        query = f"SELECT {self._list(names)} FROM {self._table} WHERE {condition} ORDER BY {', '.join(keys)}"
        found = await self._run(f"{query} LIMIT {limit:d} OFFSET {offset:d}", **values)
        return self._as_json(found, names)

    async def count(self, where: Any) -> int:
        condition, values = self._where(where)
        found = await self._run(f"SELECT count(*) FROM {self._table} WHERE {condition}", **values)
        return int(found[0].count)

    async def lock(self, where: Any, limit: int) -> list[UUID]:
        condition, values = self._where(where)
        query = (
            f"SELECT id FROM {self._table} WHERE {condition} ORDER BY id LIMIT {limit:d} FOR NO KEY UPDATE"
        )
        return [row.id for row in await self._run(query, **values)]

    async def insert(self, rows: Sequence[Json], author: Caller, *, quietly: bool = False) -> list[Json]:
        """A field that a row lacks is null. Quietly, only the ids come back."""
        names, shown = self.shape.field_names, ["id"] if quietly else self._all
        columns = "".join(f", {self._columns[name]}" for name in names)
        added = await self._run(
            f"INSERT INTO {self._table} (created_by_kind, created_by_id{columns}) "
            f"SELECT :kind, :author{columns} FROM {self._given(names)} RETURNING {self._list(shown)}",
            kind=author.kind,
            author=str(author.user_id),
            given=self._packed(rows),
        )
        return self._as_json(added, shown)

    async def update(self, ids: Sequence[UUID], patch: Json) -> list[Json]:
        changed = await self._run(
            f"WITH changed AS (UPDATE {self._table} AS stored SET {self._assignments(list(patch))} "
            f"FROM {self._given(list(patch))} WHERE stored.id = ANY(:ids) RETURNING stored.*) "
            f"SELECT {self._list(self._all)} FROM changed ORDER BY seq",
            ids=list(ids),
            given=self._packed([patch]),
        )
        return self._as_json(changed, self._all)

    async def update_each(self, rows: Sequence[Json], names: Sequence[str]) -> None:
        """Each row holds its `id`, and a value for each of the names."""
        await self._run(
            f"UPDATE {self._table} AS stored SET {self._assignments(names)} FROM {self._given(names)} "
            "WHERE stored.id = given.id",
            given=self._packed(rows),
        )

    async def matching(self, name: str, values: Sequence[Any]) -> list[tuple[int, str]]:
        """For each row that has one of the values in that field: the value's position, and the row's id."""
        found = await self._run(
            f"SELECT position, stored.id FROM {self._table} AS stored "
            "JOIN json_array_elements_text(CAST(:given AS json)) WITH ORDINALITY AS given(value, position) "
            f"ON stored.{self._column(name)} = CAST(value AS {_TYPES[self._fields[name].kind]})",
            given=to_json(values).decode(),
        )
        return [(row.position - 1, str(row.id)) for row in found]

    async def delete(self, ids: Sequence[UUID]) -> None:
        await self._run(f"DELETE FROM {self._table} WHERE id = ANY(:ids)", ids=list(ids))

    async def freeze(self) -> None:
        """Keep other writers out until the transaction ends."""
        await self._run(f"LOCK TABLE {self._table} IN SHARE ROW EXCLUSIVE MODE")

    async def analyze(self) -> None:
        await self._run(f"ANALYZE {self._table}")

    async def _run(self, sql: str, **values: Any) -> list[Any]:
        try:
            return await self._tx.execute(text(sql), values)
        except IntegrityError:
            raise Invalid("that would leave a relation field pointing at a row that does not exist") from None

    def _column(self, name: object) -> str:
        if not isinstance(name, str) or name not in self._columns:
            raise self.shape.no_field(name)
        return self._columns[name]

    def _list(self, names: Sequence[str]) -> str:
        return ", ".join(map(self._column, names))

    def _given(self, names: Sequence[str]) -> str:
        typed = "".join(f", {self._columns[name]} {_TYPES[self._fields[name].kind]}" for name in names)
        return f"json_to_recordset(CAST(:given AS json)) AS given(id uuid{typed})"

    def _packed(self, rows: Sequence[Json]) -> str:
        columns = self._columns
        return to_json([{columns[name]: value for name, value in row.items()} for row in rows]).decode()

    def _assignments(self, names: Sequence[str]) -> str:
        return ", ".join(
            [*(f"{self._columns[name]} = given.{self._columns[name]}" for name in names), _TOUCHED]
        )

    def _as_json(self, found: list[Any], names: Sequence[str]) -> list[Json]:
        rows = [dict(zip(names, row, strict=True)) for row in found]
        for name in set(names):
            if convert := _AS_JSON.get(self._fields[name].kind):
                for row in rows:
                    row[name] = None if row[name] is None else convert(row[name])
        return rows

    def _where(self, where: Any) -> tuple[str, Mapping[str, Any]]:
        values: dict[str, Any] = {}
        return "true" if where is None else self._filter(where, values, 1), values

    def _filter(self, node: Any, values: dict[str, Any], depth: int) -> str:
        if depth > MAX_FILTER_DEPTH:
            raise Invalid(f"a filter may nest {MAX_FILTER_DEPTH} deep at most")
        match node:
            case {"and": [_, *_] as parts} | {"or": [_, *_] as parts} if len(node) == 1:
                joint = " AND " if "and" in node else " OR "
                return f"({joint.join(self._filter(part, values, depth + 1) for part in parts)})"
            case {"not": part} if len(node) == 1:
                return f"(({self._filter(part, values, depth + 1)}) IS NOT TRUE)"
            case {"field": name, "op": str(op)} if node.keys() <= {"field", "op", "value"}:
                if len(values) == MAX_CONDITIONS:
                    raise Invalid(f"a filter may hold {MAX_CONDITIONS} conditions at most")
                if "value" not in node and op not in ("is_null", "is_not_null"):
                    raise Invalid("that filter needs a value")
                slot = f"v{len(values)}"
                condition, values[slot] = self._condition(name, op, node.get("value"), f":{slot}")
                return condition
        raise Invalid("a filter is {field, op, value}, {and: [filters]}, {or: [filters]} or {not: filter}")

    def _condition(self, name: Any, op: str, value: Any, slot: str) -> tuple[str, Any]:
        column, field = self._column(name), self._fields[name]
        sql_type = _TYPES[field.kind]

        def bound(item: Any) -> Any:
            item = field.comparable(item)
            is_as_text = field.kind in (FieldKind.JSON, FieldKind.DECIMAL)
            return to_json(item).decode() if is_as_text and item is not None else item

        match op, value:
            case ("is_null", _) | ("eq", None | ""):
                return f"{column} IS NULL", None
            case ("is_not_null", _) | ("neq", None | ""):
                return f"{column} IS NOT NULL", None
            case "in", list() if len(value) <= MAX_IN and field.kind is not FieldKind.MULTI_SELECT:
                return f"{column} = ANY(CAST({slot} AS {sql_type}[]))", [bound(item) for item in value]
            case "contains", str() if field.kind is FieldKind.MULTI_SELECT:
                return f"{slot} = ANY({column})", value
            case "contains" | "starts_with", str() if field.kind in TEXTUAL:
                literal = value.replace("\\", r"\\").replace("%", r"\%").replace("_", r"\_")
                return f"{column} ILIKE {slot}", f"{'%' if op == 'contains' else ''}{literal}%"
            case _ if op in _COMPARISONS and value is not None:
                return f"{column} {_COMPARISONS[op]} CAST({slot} AS {sql_type})", bound(value)
        if op not in _OPERATORS:
            raise Invalid(f"a filter's op is one of: {', '.join(_OPERATORS)}")
        raise Invalid(f'"{op}" cannot be used with that value on field "{field.name}", which is {field.kind}')
