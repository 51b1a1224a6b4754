"""A listener of its own for Prometheus and for probes, so that neither is exposed along with the API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from optio.db.database import Unavailable
from optio.server.process import listen
from optio.services.core import Core
from optio.services.operations import metrics
from optio.settings import host_and_port


@asynccontextmanager
async def monitored(core: Core) -> AsyncIterator[None]:
    async def figures(_: web.Request) -> web.Response:
        try:
            body = await metrics.exposition(core.db)
        except Unavailable:
            raise web.HTTPServiceUnavailable(text="The database is unavailable.") from None
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="alive")

    app = web.Application()
    app.add_routes([web.get("/metrics", figures), web.get("/alive", alive)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if address := core.settings.metrics_listen:
            await web.SockSite(runner, listen(*host_and_port(address), "Check OPTIO_METRICS_LISTEN.")).start()
        yield
    finally:
        await runner.cleanup()
