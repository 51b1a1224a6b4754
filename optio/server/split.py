"""The API and a worker as processes of their own, against the user's own servers."""

import asyncio

from optio.domain.errors import CannotStart
from optio.programs import Programs
from optio.server import logs, process
from optio.server.data_folder import announce, with_admin_token, with_encryption_key
from optio.server.parts.core import running_core
from optio.settings import Settings


def serve_api(settings: Settings) -> int:
    from optio.server.parts.api import running_api

    async def main() -> int:
        with process.api_listener(settings.host, settings.port) as listener:
            async with running_core(keyed) as core, running_api(core, listener):
                process.settle()
                announce(keyed, was_token_given=settings.admin_token is not None)
                return await asyncio.Future[int]()

    keyed = with_admin_token(_checked(settings, "database_url"))
    return process.run(main())


def serve_worker(settings: Settings) -> int:
    from optio.server.parts.worker import running_worker

    async def main() -> int:
        async with running_core(keyed) as core, running_worker(core, Programs(keyed)):
            process.settle()
            print("The worker is ready.", flush=True)
            return await asyncio.Future[int]()

    keyed = _checked(settings, "database_url", "temporal_address")
    return process.run(main())


def migrate(settings: Settings) -> int:
    async def main() -> int:
        async with running_core(keyed):
            print("The database is up to date.")
            return 0

    keyed = _checked(settings, "database_url", "encryption_key")
    return process.run(main())


def _checked(settings: Settings, *needed: str) -> Settings:
    logs.configure(settings)
    if unset := [f"OPTIO_{name.upper()}" for name in needed if not getattr(settings, name)]:
        raise CannotStart(f"Set {' and '.join(unset)}, or use `optio up`, which runs servers of its own.")
    return with_encryption_key(settings)
