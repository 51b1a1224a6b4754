"""Loading a CSV file into a table: all of it, or nothing."""

import asyncio
from collections.abc import Sequence
from typing import Any

from optio.db.database import Database
from optio.db.rows import Rows
from optio.domain.access import Level
from optio.domain.apps import sheets
from optio.domain.apps.fields import SYSTEM_FIELDS, DataField, FieldKind, Shape
from optio.domain.apps.names import SYSTEM_COLUMNS
from optio.domain.apps.sheets import Sheet, Spelling
from optio.domain.encoding import Json
from optio.domain.errors import Conflict, Invalid
from optio.domain.rights import Rights
from optio.domain.values import Record
from optio.services.accounts import audit
from optio.services.apps import tables

_BATCH = 5000  # so that other requests get their turn
_AUDITED_IDS = 500


class Import(Spelling):
    csv: str
    key: str | None = None
    """A column. A row whose value there is in the table already is updated, and not added."""


class Imported(Record):
    created: bool
    inserted: int
    updated: int
    fields: list[DataField]


async def load(db: Database, rights: Rights, name: str, asked: Import) -> Imported:
    rights.require(Level.WRITE, "import rows")
    caller, sheet = rights.caller, await asyncio.to_thread(sheets.read, asked.csv.removeprefix("\ufeff"))
    table = await tables.find(db, caller, name)
    shape = table.shape if table else await asyncio.to_thread(_shape_for, name, sheet, asked)
    _name_own_columns(sheet, shape)
    key = asked.key and _own_name(sheets.field_name(asked.key), shape)
    given = await asyncio.to_thread(_read_rows, sheet, shape, key, asked)
    names = [field for field in shape.field_names if field in sheet.columns]

    async with db.transaction() as tx:
        rows = Rows(tx, table or await tables.create(tx, rights, shape))
        known = await _ids_by_key(rows, key, given) if key else {}
        changed = [row | {"id": known[row[key]]} for row in given if key and row[key] in known]
        new = [row for row in given if not key or row[key] not in known]
        for field in shape.fields if new else ():
            if field.required and field.name not in names:
                raise Invalid(f'field "{field.name}" is required, and the file has no such column')
        for start in range(0, len(changed), _BATCH):
            await rows.update_each(changed[start : start + _BATCH], names)
        ids: list[str] = []
        for start in range(0, len(new), _BATCH):
            ids += [row["id"] for row in await rows.insert(new[start : start + _BATCH], caller, quietly=True)]
        if changed:
            await audit.add(tx, caller, "update", name, affected=len(changed), fields=names)
        if new:
            await audit.add(tx, caller, "insert", name, count=len(new), ids=ids[:_AUDITED_IDS])
            await rows.analyze()
    return Imported(created=not table, inserted=len(new), updated=len(changed), fields=shape.fields)


def _shape_for(name: str, sheet: Sheet, spelling: Spelling) -> Shape:
    """A column named like a system column, as `id` often is, becomes `source_id`."""
    fields = [
        sheets.inferred(f"source_{head}" if head in SYSTEM_COLUMNS else head, cells, spelling)
        for head, cells in sheet.columns.items()
    ]
    return Shape(name=name, fields=fields)


def _own_name(head: str, shape: Shape) -> str:
    return f"source_{head}" if head in SYSTEM_COLUMNS and f"source_{head}" in shape.field_names else head


def _name_own_columns(sheet: Sheet, shape: Shape) -> None:
    for head in list(sheet.columns):
        sheet.columns[_own_name(head, shape)] = sheet.columns.pop(head)


def _read_rows(sheet: Sheet, shape: Shape, key: str | None, spelling: Spelling) -> list[Json]:
    fields = {field.name: field for field in (*shape.fields, *(SYSTEM_FIELDS[:1] if key == "id" else ()))}
    for head in sheet.columns.keys() - fields.keys():
        has = ", ".join(shape.field_names)
        raise Invalid(f'table "{shape.name}" has no field for the column "{head}". Its fields are: {has}')
    if key and (key not in sheet.columns or fields[key].kind in (FieldKind.JSON, FieldKind.MULTI_SELECT)):
        raise Invalid(f"the key must be a column of single values. The file has: {', '.join(sheet.columns)}")
    columns = {head: sheets.values_of(sheet, fields[head], spelling) for head in sheet.columns}
    if key:
        _require_keys(key, columns[key], sheet.line_numbers)
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _require_keys(key: str, values: Sequence[Any], line_numbers: Sequence[int]) -> None:
    seen: dict[Any, int] = {}
    for value, number in zip(values, line_numbers, strict=True):
        if value is None and key != "id":
            raise Invalid(f'line {number} has no "{key}", which is the key')
        if value is not None and seen.setdefault(value, number) != number:
            raise Invalid(f'lines {seen[value]} and {number} have the same "{key}", which is the key')


async def _ids_by_key(rows: Rows, key: str, given: Sequence[Json]) -> dict[Any, str]:
    await rows.freeze()
    keys, known = [row[key] for row in given], dict[Any, str]()
    for position, row_id in await rows.matching(key, keys):
        if known.setdefault(keys[position], row_id) != row_id:
            raise Conflict(f'the table has several rows with the same "{key}", so that cannot be the key')
    if key == "id" and len(known) < len(set(keys) - {None}):
        raise Invalid("the file has an id that no row has. Leave the id empty to add a row.")
    return known
