"""Brings a database's schema up to date."""

from functools import partial
from pathlib import Path

import psycopg
from sqlalchemy import Connection, Engine, NullPool, create_engine, func, select, text
from sqlalchemy.exc import DBAPIError

from optio.db.database import Lock
from optio.domain.errors import CannotStart

OLDEST_POSTGRES = 14
_FOLDER = Path(__file__).parent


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
            if not _is_current(connection):
                _upgrade(connection)
    except DBAPIError as error:
        raise error.orig or error from None


def _is_current(connection: Connection) -> bool:
    """Spares a process Alembic, which is large. Revisions are numbered from 0001."""
    latest = f"{len(list(_FOLDER.glob('versions/*.py'))):04}"
    is_begun = connection.scalar(select(func.to_regclass("alembic_version")))
    return bool(is_begun) and connection.scalar(text("SELECT version_num FROM alembic_version")) == latest


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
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
