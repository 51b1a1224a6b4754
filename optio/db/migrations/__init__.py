"""Brings a database's schema up to date."""

from functools import partial
from pathlib import Path

import psycopg
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, NullPool, create_engine, func, select
from sqlalchemy.exc import DBAPIError

from optio.db.database import Lock
from optio.domain.errors import CannotStart

OLDEST_POSTGRES = 14


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def engine(url: str) -> Engine:
    connect = partial(psycopg.connect, url, connect_timeout=5, client_encoding="UTF8")
    # Whatever the server's default is: one that has waited for the lock must see what its holder did.
    return create_engine(
        "postgresql+psycopg://", creator=connect, poolclass=NullPool, isolation_level="READ COMMITTED"
    )


def migrate(url: str) -> None:
    try:
        with engine(url).begin() as connection:
            _require_fit_server(connection)
            connection.execute(select(func.pg_advisory_xact_lock(Lock.MIGRATION.value)))
            command.upgrade(alembic_config(connection), "head")
    except DBAPIError as error:
        raise error.orig or error from None
    except CommandError as error:
        raise CannotStart(
            "The database was written by a newer Optio, or by another program. "
            f"Upgrade this one, or give it a database of its own. ({error})"
        ) from error


def _require_fit_server(connection: Connection) -> None:
    version, encoding = [
        connection.scalar(select(func.current_setting(name)))
        for name in ("server_version_num", "server_encoding")
    ]
    if (major := int(version or 0) // 10_000) < OLDEST_POSTGRES:
        raise CannotStart(f"Optio needs PostgreSQL {OLDEST_POSTGRES} or newer, and this is {major}.")
    if encoding != "UTF8":
        raise CannotStart(f"The database's encoding is {encoding}. Make one with ENCODING 'UTF8'.")
