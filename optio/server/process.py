"""What every Optio process does alike: logging, stopping on a signal, and taking its ports."""

import asyncio
import errno
import gc
import signal
import socket
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvloop

from optio.domain.errors import CannotStart


def run(main: Coroutine[Any, Any, int]) -> int:
    """SIGTERM and Ctrl-C cancel `main`, which then stops its parts in the reverse of their order."""

    async def until_signalled() -> int:
        task = asyncio.create_task(main)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            return await task
        return 0

    gc.set_threshold(20_000)  # start-up and batches of log lines make many objects, and few cycles
    return uvloop.run(until_signalled())


def settle() -> None:
    """Start-up is over."""
    gc.freeze()  # what it made lives for ever, and walking that would pause every request


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """If the work fails, so does the process: one that has lost a part should not look alive."""
    owner, task = asyncio.current_task(), asyncio.create_task(work)
    task.add_done_callback(lambda _: task.cancelled() or not task.exception() or (owner and owner.cancel()))
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def listen(host: str, port: int, advice: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        problem = "it is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise CannotStart(f"Cannot listen on port {port} of {host}: {problem}. {advice}") from None


def api_listener(host: str, port: int) -> socket.socket:
    return listen(host, port, "Stop what uses it, or choose another with --port.")
