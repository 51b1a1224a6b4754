"""Connections and transactions."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from enum import IntEnum
from typing import Any, TypeVar, cast

import psycopg
from sqlalchemy import Executable, bindparam, func, select
from sqlalchemy.sql.selectable import TypedReturnsRows

from optio.db import statements
from optio.db.columns import Table
from optio.db.feed import Feed
from optio.db.pool import ConnectionPool
from optio.db.pool import Unavailable as Unavailable

RowT = TypeVar("RowT", bound=Table)
ValueT = TypeVar("ValueT")


_LOCK = select(func.pg_advisory_xact_lock(bindparam("key")))


class Lock(IntEnum):
    MIGRATION = 0x0971_0001
    ADMISSION = 0x0971_0002
    """Taken before any run or sandbox is locked, never after."""


class Queries(ABC):
    """A transaction or the database, for code whose statements may each commit by themselves."""

    @abstractmethod
    async def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> list[Any]: ...

    @abstractmethod
    def hint(self, *hints: str) -> None:
        """Tell listeners of a change. Call it after the statement that made the change."""

    async def row(self, statement: Executable, **values: Any) -> Any | None:
        """The first, where it is not of one table."""
        return next(iter(await self.execute(statement, values)), None)

    async def all(self, statement: TypedReturnsRows[RowT], **values: Any) -> list[RowT]:
        return await self.execute(statement, values)

    async def first(self, statement: TypedReturnsRows[RowT], **values: Any) -> RowT | None:
        return await self.row(statement, **values)

    async def one(self, statement: TypedReturnsRows[RowT], **values: Any) -> RowT:
        [row] = await self.all(statement, **values)
        return row

    async def value(self, statement: TypedReturnsRows[ValueT], **values: Any) -> ValueT | None:
        return next(iter(await self.values(statement, **values)), None)

    async def values(self, statement: TypedReturnsRows[ValueT], **values: Any) -> list[ValueT]:
        return [row[0] for row in await self.execute(statement, values)]


class Transaction(Queries):
    """Its hints are published once it has committed."""

    def __init__(self, connection: psycopg.AsyncConnection) -> None:
        self._connection = connection
        self.hints: set[str] = set()

    async def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> list[Any]:
        return await statements.run(self._connection, statement, values or {})

    def hint(self, *hints: str) -> None:
        self.hints.update(hints)

    async def lock(self, lock: Lock) -> None:
        await self.execute(_LOCK, {"key": lock.value})


class Database(Queries):
    """A statement that is run on it directly commits at once, and pays for no BEGIN and COMMIT."""

    def __init__(self, url: str) -> None:
        self.url, self.feed, self._pool = url, Feed(url), ConnectionPool(url)
        self._not_begun: dict[Hashable, asyncio.Task[Any]] = {}

    async def execute(self, statement: Executable, values: Mapping[str, Any] | None = None) -> list[Any]:
        async with self._pool.connection() as connection:
            return await statements.run(connection, statement, values or {})

    def hint(self, *hints: str) -> None:
        self.feed.publish(hints)

    @asynccontextmanager
    async def transaction(self, *, dry_run: bool = False) -> AsyncIterator[Transaction]:
        async with self._pool.connection() as connection, connection.transaction(force_rollback=dry_run):
            yield (tx := Transaction(connection))
        self.feed.publish(tx.hints)

    async def read_together(self, read: Callable[..., Awaitable[ValueT]], *arguments: Hashable) -> ValueT:
        """`read(db, *arguments)`, done once for all who ask before it begins, so that no answer is stale.

        One hint wakes every client that follows a log, and each then wants the same lines.
        """
        key = (read, arguments)

        async def once() -> ValueT:
            del self._not_begun[key]
            return await read(self, *arguments)

        if key not in self._not_begun:
            self._not_begun[key] = asyncio.create_task(once())
        return cast(ValueT, await asyncio.shield(self._not_begun[key]))

    async def close(self) -> None:
        await self._pool.close()
