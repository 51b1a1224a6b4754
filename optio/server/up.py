"""All of Optio in one process, with the servers that the user did not bring."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from pydantic import SecretStr

from optio.programs import Programs
from optio.server import data_folder, logs, process
from optio.server.embedded import run_postgres, run_temporal
from optio.settings import Settings


@dataclass(frozen=True)
class Running:
    url: str
    token: str
    settings: Settings
    programs: Programs


WhileUp = Callable[[Running], Awaitable[int | None]]
"""Called once Optio is ready. If it returns an exit code, Optio stops."""


def serve(settings: Settings, while_up: WhileUp | None = None) -> int:
    logs.configure(settings)
    with data_folder.claimed(settings.data_dir):
        return process.run(_serve(settings, while_up))


async def _serve(given: Settings, while_up: WhileUp | None) -> int:
    programs = Programs(given)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(process.api_listener(given.host, given.port))
        # Importing takes as long as the servers need to start, so the two overlap.
        importing = asyncio.create_task(asyncio.to_thread(_import_parts))
        settings = data_folder.with_admin_token(data_folder.with_encryption_key(given))
        await _start_servers(stack, settings, programs)
        await importing
        from optio.server.parts.api import running_api
        from optio.server.parts.core import running_core
        from optio.server.parts.worker import running_worker

        core = await stack.enter_async_context(running_core(settings))
        await stack.enter_async_context(running_worker(core, programs, is_alone=not given.database_url))
        await stack.enter_async_context(running_api(core, listener))
        process.settle()
        url = data_folder.announce(settings, was_token_given=given.admin_token is not None)
        if settings.temporal_ui_url and not while_up:
            print(f"Temporal's UI: {settings.temporal_ui_url}", flush=True)
        assert settings.admin_token
        running = Running(url, settings.admin_token.get_secret_value(), settings, programs)
        exit_code = await while_up(running) if while_up else None
        return await asyncio.Future[int]() if exit_code is None else exit_code


def _import_parts() -> None:
    for part in "core", "worker", "api":
        importlib.import_module(f"optio.server.parts.{part}")


async def _start_servers(stack: AsyncExitStack, settings: Settings, programs: Programs) -> None:
    """Fills in their addresses."""
    if not settings.temporal_address:
        temporal = await stack.enter_async_context(run_temporal(programs, settings.data_dir / "temporal"))
        settings.temporal_address = temporal.address
        settings.temporal_ui_url = settings.temporal_ui_url or temporal.ui_url
    if not settings.database_url:
        url = await stack.enter_async_context(run_postgres(programs, settings.data_dir / "postgres"))
        settings.database_url = SecretStr(url)
