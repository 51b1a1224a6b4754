"""Connections and transactions."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from enum import IntEnum
from typing import Any, TypeVar, cast

import psycopg
from psycopg.types.json import set_json_dumps, set_json_loads
from sqlalchemy import CursorResult, Executable, bindparam, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
from sqlalchemy.sql.selectable import TypedReturnsRows

from optio.db.columns import Table
from optio.db.feed import Feed
from optio.domain.encoding import from_json, to_json

RowT = TypeVar("RowT", bound=Table)
ValueT = TypeVar("ValueT")

Unavailable = OperationalError


_LOCK = select(func.pg_advisory_xact_lock(bindparam("key")))


class Lock(IntEnum):
    MIGRATION = 0x0971_0001
    ADMISSION = 0x0971_0002
    """Taken before any run or sandbox is locked, never after."""


class Transaction:
    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection
        self.hints: set[str] = set()

    def hint(self, *hints: str) -> None:
        """Published once the transaction has committed."""
        self.hints.update(hints)

    async def execute(
        self, statement: Executable, values: Mapping[str, Any] | None = None
    ) -> CursorResult[Any]:
        return await self.connection.execute(statement, values)

    async def all(self, statement: TypedReturnsRows[RowT], **values: Any) -> list[RowT]:
        return cast(list[RowT], (await self.execute(statement, values)).all())

    async def first(self, statement: TypedReturnsRows[RowT], **values: Any) -> RowT | None:
        return cast(RowT | None, (await self.execute(statement, values)).first())

    async def one(self, statement: TypedReturnsRows[RowT], **values: Any) -> RowT:
        return cast(RowT, (await self.execute(statement, values)).one())

    async def value(self, statement: TypedReturnsRows[ValueT], **values: Any) -> ValueT | None:
        return cast(ValueT | None, (await self.execute(statement, values)).scalar())

    async def lock(self, lock: Lock) -> None:
        await self.execute(_LOCK, {"key": lock.value})


class Database:
    def __init__(self, url: str) -> None:
        self.feed = Feed(url)

        async def connect() -> psycopg.AsyncConnection:
            connection = await psycopg.AsyncConnection.connect(url, autocommit=True, connect_timeout=5)
            set_json_dumps(to_json, connection)
            set_json_loads(from_json, connection)
            # A frozen process must not hold a lock for ever.
            await connection.execute(
                "SET idle_in_transaction_session_timeout = '20s'; SET timezone = 'UTC'; SET jit = off"
            )
            return connection

        self._engine = create_async_engine(
            "postgresql+psycopg://",
            async_creator=connect,
            isolation_level="AUTOCOMMIT",
            skip_autocommit_rollback=True,
            pool_size=16,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )

    @asynccontextmanager
    async def autocommit(self) -> AsyncIterator[Transaction]:
        """For reads and single writes, which need not pay for BEGIN and COMMIT."""
        async with self._engine.connect() as connection:
            tx = Transaction(connection)
            yield tx
        self.feed.publish(tx.hints)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        async with self.autocommit() as tx:
            await tx.connection.execution_options(isolation_level="READ COMMITTED")
            async with tx.connection.begin():
                yield tx

    async def close(self) -> None:
        await self._engine.dispose()
