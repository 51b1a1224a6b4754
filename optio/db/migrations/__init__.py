"""Brings a database's schema up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from optio.db.database import Lock, Transaction
from optio.domain.errors import CannotStart


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


async def migrate(tx: Transaction) -> None:
    await tx.lock(Lock.MIGRATION)
    try:
        await tx.connection.run_sync(lambda connection: command.upgrade(alembic_config(connection), "head"))
    except CommandError as error:
        raise CannotStart(
            f"The database was written by a newer Optio. Upgrade this one. ({error})"
        ) from error
