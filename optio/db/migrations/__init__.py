"""Brings a database's schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, func, select

from optio.db.database import Lock, Transaction
from optio.domain.errors import CannotStart

OLDEST_POSTGRES = 14


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


async def migrate(tx: Transaction) -> None:
    await _require_fit_server(tx)
    await tx.lock(Lock.MIGRATION)
    try:
        await tx.connection.run_sync(lambda connection: command.upgrade(alembic_config(connection), "head"))
    except CommandError as error:
        raise CannotStart(
            "The database was written by a newer Optio, or by another program. "
            f"Upgrade this one, or give it a database of its own. ({error})"
        ) from error


async def _require_fit_server(tx: Transaction) -> None:
    version, encoding = [
        await tx.value(select(func.current_setting(name)))
        for name in ("server_version_num", "server_encoding")
    ]
    if (major := int(version or 0) // 10_000) < OLDEST_POSTGRES:
        raise CannotStart(f"Optio needs PostgreSQL {OLDEST_POSTGRES} or newer, and this is {major}.")
    if encoding != "UTF8":
        raise CannotStart(f"The database's encoding is {encoding}. Make one with ENCODING 'UTF8'.")
