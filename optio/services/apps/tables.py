"""Data tables and their fields."""

from collections.abc import Collection

from sqlalchemy import bindparam, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Queries, Transaction
from optio.db.rows import Rows
from optio.db.tables import DataTable
from optio.domain.access import Caller, Level
from optio.domain.apps.fields import MAX_FIELDS, DataField, FieldKind, Shape
from optio.domain.errors import Conflict, NotFound, TooLarge
from optio.domain.rights import Rights
from optio.services.accounts import audit

MAX_TABLES = 500

_OWN = select(DataTable).where(DataTable.workspace_id == bindparam("workspace_id")).order_by(DataTable.name)
_BY_NAME = _OWN.where(DataTable.name == bindparam("name"))


async def find(db: Queries, caller: Caller, name: str, *, lock: bool = False) -> DataTable | None:
    query = _BY_NAME.with_for_update() if lock else _BY_NAME
    return await db.first(query, workspace_id=caller.workspace_id, name=name)


async def get(tx: Transaction, caller: Caller, name: str, *, lock: bool = False) -> DataTable:
    if not (table := await find(tx, caller, name, lock=lock)):
        raise missing(name)
    return table


def missing(name: str) -> NotFound:
    return NotFound(f'table "{name[:100]}" does not exist')


async def rows_of(tx: Transaction, caller: Caller, name: str) -> Rows:
    return Rows(tx, await get(tx, caller, name))


async def shapes(tx: Transaction, caller: Caller, names: Collection[str] | None = None) -> list[Shape]:
    query = _OWN if names is None else _OWN.where(DataTable.name.in_(names))
    return [table.shape for table in await tx.all(query, workspace_id=caller.workspace_id)]


async def create(tx: Transaction, rights: Rights, shape: Shape) -> DataTable:
    rights.require(Level.SCHEMA, "create a table")
    caller = rights.caller
    if await tx.first(_OWN.offset(MAX_TABLES - 1).limit(1), workspace_id=caller.workspace_id):
        raise TooLarge(f"a company may have {MAX_TABLES} tables at most")
    added = insert(DataTable).values(workspace_id=caller.workspace_id, name=shape.name, shape=shape)
    if not (table := await tx.first(added.on_conflict_do_nothing().returning(DataTable))):
        raise Conflict(f'table "{shape.name}" already exists')
    await Rows(tx, table).create()
    for field in shape.fields:
        await _add_column(tx, caller, table, field)
    await audit.add(tx, caller, "create_table", shape.name, fields=shape.field_names)
    return table


async def add_field(tx: Transaction, rights: Rights, name: str, field: DataField) -> DataTable:
    table = await get(tx, rights.caller, name, lock=True)
    if field.name in table.shape.field_names:
        raise Conflict(f'table "{name}" already has a field "{field.name}"')
    if len(table.shape.fields) == MAX_FIELDS:
        raise TooLarge(f"a table may have {MAX_FIELDS} fields at most")
    shape = table.shape.model_copy(update={"fields": [*table.shape.fields, field]})
    table = await tx.one(
        update(DataTable).where(DataTable.id == table.id).values(shape=shape).returning(DataTable)
    )
    await _add_column(tx, rights.caller, table, field)
    await audit.add(tx, rights.caller, "add_field", name, field=field.name)
    return table


async def _add_column(tx: Transaction, caller: Caller, table: DataTable, field: DataField) -> None:
    related = field.options.relation_table if field.kind is FieldKind.RELATION else None
    await Rows(tx, table).add_column(field, (await get(tx, caller, related)).id if related else None)
