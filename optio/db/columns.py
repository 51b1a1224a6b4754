"""The base of every table, and the column types that tables share."""

from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, ClassVar
from uuid import UUID, uuid4

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import (
    ColumnElement,
    DateTime,
    Dialect,
    Enum,
    ForeignKey,
    MetaData,
    Numeric,
    SQLColumnExpression,
    Text,
    TypeDecorator,
    func,
)
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, mapped_column
from sqlalchemy.types import UserDefinedType

from optio.domain.encoding import Json

Id = Annotated[UUID, mapped_column(primary_key=True, default=uuid4)]
Now = Annotated[datetime, mapped_column(server_default=func.clock_timestamp())]
Updated = Annotated[datetime, mapped_column(server_default=func.now(), onupdate=func.clock_timestamp())]
WorkspaceId = Annotated[UUID, mapped_column(ForeignKey("workspaces.id"))]
RunId = Annotated[UUID, mapped_column(ForeignKey("runs.id", ondelete="CASCADE"))]


class Table(DeclarativeBase):
    """Classes give queries and rows their types. There is no session: a row is a read-only tuple."""

    metadata = MetaData(naming_convention={"ix": "%(table_name)s_by_%(column_0_N_name)s"})
    type_annotation_map: ClassVar = {
        str: Text(),
        datetime: DateTime(timezone=True),
        Decimal: Numeric(),
        Json: JSONB(none_as_null=True),
        StrEnum: Enum(
            StrEnum, native_enum=False, length=40, values_callable=lambda kind: list(map(str, kind))
        ),
    }


class Stored(TypeDecorator[BaseModel]):
    """A record, kept as JSON."""

    impl = JSONB(none_as_null=True)
    cache_ok = True

    def __init__(self, record: Any) -> None:
        super().__init__()
        self.record = record

    @cached_property
    def _adapter(self) -> TypeAdapter[BaseModel]:
        return TypeAdapter(self.record)

    def process_bind_param(self, value: BaseModel | None, dialect: Dialect) -> Json | None:
        return None if value is None else value.model_dump(mode="json", exclude_defaults=True)

    def process_result_value(self, value: Json | None, dialect: Dialect) -> BaseModel | None:
        return None if value is None else self._adapter.validate_python(value)


class TransactionId(UserDefinedType[str]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "xid8"


def seconds_until(moment: SQLColumnExpression[Any]) -> ColumnElement[float]:
    """The earliest of them, by the database's clock."""
    return func.date_part("epoch", func.min(moment) - func.clock_timestamp())
