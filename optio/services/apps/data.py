"""The Data operations. The REST routes, an app's calls and an agent's tools are all these."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self
from uuid import UUID

from pydantic import ConfigDict, Field, model_validator

from optio.db.database import Database, Transaction
from optio.db.rows import Rows
from optio.domain.access import Level
from optio.domain.apps.fields import DataField, Shape, row_id
from optio.domain.encoding import Json
from optio.domain.errors import Invalid, TooLarge
from optio.domain.rights import Rights
from optio.domain.values import Record
from optio.services.accounts import audit
from optio.services.apps import tables

MAX_BATCH = 500
MAX_TOUCHED = MAX_PAGE = 1000

Via = Mapping[str, Any]
"""What the audit adds about the way by which a change came."""

Filter = Annotated[
    dict[str, Any] | None,
    Field(
        description="{field, op, value}, {and: [filters]}, {or: [filters]} or {not: filter}. The ops are eq, "
        "neq, gt, gte, lt, lte, in, contains, starts_with, is_null and is_not_null."
    ),
]


class Operation(Record):
    # A misspelt `where` must not mean every row.
    model_config = ConfigDict(extra="forbid")

    needs: ClassVar[Level] = Level.READ
    action: ClassVar[str]

    @classmethod
    def changes_data(cls) -> bool:
        return cls.needs.covers(Level.WRITE)

    @classmethod
    def authorize(cls, rights: Rights) -> None:
        if cls.needs is not Level.NONE:
            rights.require(cls.needs, cls.action)

    @abstractmethod
    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Any: ...


async def perform(
    db: Database, rights: Rights, kind: type[Operation], arguments: object, via: Via | None = None
) -> Any:
    kind.authorize(rights)
    operation = kind.model_validate(arguments)
    async with db.transaction() as tx:
        return await operation.do(tx, rights, via or {})


class MyAccess(Operation):
    """Your level of access to Data: none, read, write or schema."""

    needs, action = Level.NONE, "see your access"

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return {"level": rights.level}


class ListTables(Operation):
    """List the company's tables, with their fields."""

    action = "list tables"

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> list[Json]:
        return [shape.model_dump() for shape in await tables.shapes(tx, rights.caller)]


class CreateTable(Operation, Shape):
    """Make a table."""

    needs, action = Level.SCHEMA, "create a table"

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return (await tables.create(tx, rights, Shape(**vars(self)))).shape.model_dump()


class OnTable(Operation):
    table: str

    async def rows(self, tx: Transaction, rights: Rights) -> Rows:
        return await tables.rows_of(tx, rights.caller, self.table)


class AddField(OnTable):
    """Add a field to a table."""

    needs, action = Level.SCHEMA, "add a field"

    field: DataField

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return (await tables.add_field(tx, rights, self.table, self.field)).shape.model_dump()


class Describe(OnTable):
    """A table's fields."""

    action = "describe a table"

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return (await self.rows(tx, rights)).shape.model_dump()


class Get(OnTable):
    """One whole row, or null."""

    action = "read rows"

    id: str

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json | None:
        wanted = row_id(self.id)
        return await (await self.rows(tx, rights)).get(wanted)


class Count(OnTable):
    """Count the rows that match."""

    action = "count rows"

    where: Filter = None

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        return {"count": await (await self.rows(tx, rights)).count(self.where)}


class Sort(Record):
    field: str
    direction: Literal["asc", "desc"] = "asc"


class Query(OnTable):
    """A page of the rows that match."""

    action = "query rows"

    where: Filter = None
    order_by: Annotated[list[Sort], Field(max_length=20)] | None = None
    limit: int | None = None
    """50 by default, and 1,000 at most."""
    offset: Annotated[int, Field(ge=0, le=10**9)] | None = None
    fields: Annotated[list[str], Field(max_length=200)] | None = None

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        limit, offset = 50 if self.limit is None else min(max(self.limit, 1), MAX_PAGE), self.offset or 0
        order = [(sort.field, str(sort.direction)) for sort in self.order_by or [Sort(field="created_at")]]
        rows = await (await self.rows(tx, rights)).page(self.where, order, limit, offset, self.fields)
        return {"rows": rows, "limit": limit, "offset": offset}


class Insert(OnTable):
    """Add up to 500 rows."""

    needs, action = Level.WRITE, "insert rows"

    new: list[Json] = Field(alias="rows", min_length=1)

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> list[Json]:
        if len(self.new) > MAX_BATCH:
            raise TooLarge(f"one call may insert {MAX_BATCH} rows at most")
        rows = await self.rows(tx, rights)
        added = await rows.insert([rows.shape.accept(row, is_patch=False) for row in self.new], rights.caller)
        ids = [row["id"] for row in added]
        await audit.add(tx, rights.caller, "insert", self.table, count=len(added), ids=ids, **via)
        return added


class OnRows(OnTable):
    needs = Level.WRITE

    ids: list[str] | None = None
    where: Filter = None

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.ids is None) == (self.where is None):
            raise Invalid("give exactly one of ids and where")
        return self

    async def targets(self, rows: Rows) -> list[UUID]:
        """Locked."""
        if len(self.ids or ()) > MAX_BATCH:
            raise TooLarge(f"one call may name {MAX_BATCH} ids at most")
        by_id = {"field": "id", "op": "in", "value": [str(row_id(text)) for text in self.ids or ()]}
        found = await rows.lock(by_id if self.where is None else self.where, MAX_TOUCHED + 1)
        if len(found) > MAX_TOUCHED:
            raise TooLarge(f"one call may change {MAX_TOUCHED} rows at most")
        return found


class Update(OnRows):
    """Set the fields in `patch` on the rows named by `ids`, or else on those that match `where`."""

    action = "update rows"

    patch: Json = Field(min_length=1)

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        rows = await self.rows(tx, rights)
        patch = rows.shape.accept(self.patch, is_patch=True)
        changed = await rows.update(await self.targets(rows), patch)
        await audit.add(
            tx, rights.caller, "update", self.table, affected=len(changed), fields=[*patch], **via
        )
        return {"affected": len(changed), "rows": changed}


class Delete(OnRows):
    """Delete the rows named by `ids`, or else those that match `where`."""

    action = "delete rows"

    async def do(self, tx: Transaction, rights: Rights, via: Via) -> Json:
        rows = await self.rows(tx, rights)
        await rows.delete(doomed := await self.targets(rows))
        await audit.add(tx, rights.caller, "delete", self.table, affected=len(doomed), **via)
        return {"affected": len(doomed)}


FOR_APPS: dict[str, type[OnTable]] = {
    "query": Query,
    "get": Get,
    "count": Count,
    "describe": Describe,
    "insert": Insert,
    "update": Update,
    "delete": Delete,
}
