"""A loopback port whose connections are passed on to Optio, and held while it restarts."""

from __future__ import annotations

import asyncio
import os
import random
import socket
import time
from contextlib import closing, suppress
from pathlib import Path

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_PATIENCE_S = 600
_CONNECT_TIMEOUT_S = 10


async def open_relay(upstream: str) -> str:
    """Relay to `unix:/folder/*.pattern` or `tcp:host:port`, and return the relay's URL."""
    kind, _, address = upstream.partition(":")
    connect = {"unix": _connect_unix, "tcp": _connect_tcp}[kind]

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        with closing(writer):
            while time.monotonic() < deadline and not reader.at_eof() and not writer.is_closing():
                with suppress(OSError):
                    await splice((reader, writer), await connect(address))
                    return
                await asyncio.sleep(0.05)

    server = await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def splice(client: Streams, server: Streams) -> None:
    """Copy both ways until the server has finished. A client that has finished sending still gets it all."""
    sending = asyncio.create_task(_copy(client[0], server[1]))
    try:
        await _copy(server[0], client[1])
    finally:
        sending.cancel()
        server[1].close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (data := await reader.read(1 << 18)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
    with suppress(OSError):
        if not writer.is_closing():
            writer.write_eof()


async def _connect_unix(pattern: str) -> Streams:
    sockets = list(Path(pattern).parent.glob(Path(pattern).name))
    for path in random.sample(sockets, len(sockets)):
        os.chdir(path.parent)  # the whole path may be too long for a socket's address
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            if connection.connect_ex(path.name) == 0:
                return await asyncio.open_unix_connection(sock=connection.dup())
    raise ConnectionRefusedError


async def _connect_tcp(address: str) -> Streams:
    host, _, port = address.rpartition(":")
    try:
        # A worker that has gone may swallow packets, and the kernel would try it for minutes.
        return await asyncio.wait_for(asyncio.open_connection(host, int(port)), _CONNECT_TIMEOUT_S)
    except asyncio.TimeoutError:  # noqa: UP041 (no OSError before Python 3.11)
        raise ConnectionRefusedError from None
