"""The API and the pages."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn

from optio.api.app import create_api
from optio.server.process import in_background
from optio.services.core import Core
from optio.web import add_pages


@asynccontextmanager
async def running_api(core: Core, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        add_pages(create_api(core)),
        lifespan="off",
        log_config=None,
        access_log=False,  # the sign-in link holds a token
        server_header=False,
        headers=[("X-Content-Type-Options", "nosniff")],
        ws_max_size=4096,
        ws_per_message_deflate=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        async with in_background(server.main_loop()):
            yield
    finally:
        await server.shutdown([listener])
