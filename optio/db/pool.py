"""Connections. While the database is down each try fails at once, where `psycopg_pool` would wait."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from psycopg.errors import ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus
from psycopg.types.json import set_json_dumps, set_json_loads

from optio.domain.encoding import from_json, to_json

SIZE = 16
_PATIENCE_S = 30
# The timeout is there so that a frozen process does not hold a lock for ever.
_SESSION = """
    SET idle_in_transaction_session_timeout = '20s';
    SET default_transaction_isolation = 'read committed';
    SET timezone = 'UTC';
    SET jit = off
"""
# Or a server that vanishes, as in a failover, would be waited for as long as the system says: for hours.
_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_PAST_A_LIMIT = "54"


class Unavailable(Exception):
    """The database could not do it just now. The same request may succeed later."""


async def connect(url: str) -> psycopg.AsyncConnection:
    connection = await psycopg.AsyncConnection.connect(url, autocommit=True, prepare_threshold=1, **_TIMEOUTS)
    set_json_dumps(to_json, connection)
    set_json_loads(from_json, connection)
    await connection.execute(_SESSION)
    return connection


class ConnectionPool:
    def __init__(self, url: str) -> None:
        self._url = url
        self._places = asyncio.Semaphore(SIZE)
        self._idle: list[psycopg.AsyncConnection] = []

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[psycopg.AsyncConnection]:
        """The one used last, which has the most statements prepared."""
        try:
            async with asyncio.timeout(_PATIENCE_S if self._places.locked() else None):
                await self._places.acquire()
        except TimeoutError:
            raise Unavailable("Every connection to the database is busy.") from None
        connection = None
        try:
            yield (connection := self._idle.pop() if self._idle else await connect(self._url))
        except psycopg.Error as error:
            # After a failover, a connection may have stayed with the server that is now a standby.
            if connection and (connection.broken or isinstance(error, ReadOnlySqlTransaction)):
                await connection.close()
                await self.close()  # the others have most likely fared the same
            elif (
                not isinstance(error, psycopg.OperationalError) or (error.sqlstate or "")[:2] == _PAST_A_LIMIT
            ):
                raise
            raise Unavailable(error) from None
        finally:
            self._places.release()
            if connection and connection.pgconn.transaction_status == TransactionStatus.IDLE:
                self._idle.append(connection)
            elif connection:
                await connection.close()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()
