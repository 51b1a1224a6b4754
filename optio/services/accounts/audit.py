"""The audit. A row commits with the change that it records, and never holds a row's values."""

from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python
from sqlalchemy import insert, select

from optio.db.database import Queries, Transaction
from optio.db.tables import AuditRow
from optio.domain.access import Caller

_INSERT = insert(AuditRow)


async def add(
    tx: Transaction, actor: Caller | UUID, operation: str, table: str | None = None, **details: Any
) -> None:
    """In place of a caller, a workspace's id means that Optio itself acted there."""
    who: dict[str, object] = {"workspace_id": actor, "actor_kind": "system"}
    if isinstance(actor, Caller):
        who = {"workspace_id": actor.workspace_id, "actor_kind": actor.kind}
        who |= {"actor_id": actor.user_id, "run_id": actor.run_id}
    what = {"operation": operation, "table_name": table, "details": to_jsonable_python(details)}
    await tx.execute(_INSERT, who | what)


async def page(db: Queries, caller: Caller, operation: str | None, limit: int, offset: int) -> list[AuditRow]:
    own = select(AuditRow).where(AuditRow.workspace_id == caller.workspace_id)
    own = own.where(AuditRow.operation == operation) if operation else own
    return await db.all(own.order_by(AuditRow.id.desc()).limit(limit).offset(offset))
