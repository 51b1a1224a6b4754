"""What every process has: the database, its feed and the git hosts."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import psycopg

from optio.db.database import Database, Unavailable
from optio.domain.errors import CannotStart
from optio.forges import Forges
from optio.server.monitoring import monitored
from optio.server.process import in_background
from optio.services import install
from optio.services.accounts.vault import Vault
from optio.services.core import Core
from optio.settings import Settings


@asynccontextmanager
async def running_core(settings: Settings) -> AsyncIterator[Core]:
    assert settings.database_url
    assert settings.encryption_key
    vault = Vault(settings.encryption_key.get_secret_value())
    db, forges = Database(settings.database_url.get_secret_value()), Forges()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(db.close)
        stack.push_async_callback(forges.close)
        try:
            token = settings.admin_token and settings.admin_token.get_secret_value().strip()
            install_id = await install.prepare(db, vault, token or None)
        except (psycopg.Error, Unavailable) as error:
            raise CannotStart(f"Cannot use the database. Check OPTIO_DATABASE_URL. {error}") from None
        await stack.enter_async_context(in_background(db.feed.run()))
        core = Core(settings, db, vault, forges, install_id)
        await stack.enter_async_context(monitored(core))
        yield core
