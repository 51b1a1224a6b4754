"""Serves workers."""

from __future__ import annotations

import asyncio
import json
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypedDict

from . import processes
from .jobs import Host
from .relay import open_relay
from .turns import Turns
from .wire import VERSION, Header, Refusal, Wire

_OPEN_FILES = 8192  # a relayed connection takes two, and package managers open hundreds


class Config(TypedDict):
    root: str
    spools: str
    spool_limit: int
    env: dict[str, str]
    grace_s: float
    gateway: str
    proxy: str | None
    watched: bool
    """The parent, outside the sandbox, vouches that it lives. Otherwise an open stdout does."""


def main() -> None:
    """On Optio's own machine, where the listening socket comes as stdin."""
    config: Config = json.loads(sys.argv[1])
    listener = socket.socket(fileno=os.dup(0))
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    if config["watched"]:
        os.dup2(nothing, 1)
        processes.die_with_parent()
        processes.forbid_tracing()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    run(listener, config, is_worker=lambda _: True)  # the socket is out of the agents' sight


def run(listener: socket.socket, config: Config, is_worker: Callable[[socket.socket], bool]) -> None:
    processes.adopt_orphans(b"optio-runner")
    for stray in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM:
        signal.signal(stray, signal.SIG_IGN)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    os.umask(0o022)
    asyncio.run(_serve(listener, config, is_worker))


async def _serve(listener: socket.socket, config: Config, is_worker: Callable[[socket.socket], bool]) -> None:
    host = Host(config["grace_s"], config["spools"], config["spool_limit"])
    turns = Turns(host, Path(config["root"]), config["env"])
    hello = {
        "version": VERSION,
        "machine": os.uname().machine,
        "root": config["root"],
        "env": config["env"],
        "gateway_url": await open_relay(config["gateway"]),
        "proxy_url": config["proxy"] and await open_relay(config["proxy"]),
    }

    async def greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(Wire(reader, writer)) as wire:
            if is_worker(writer.get_extra_info("socket")):
                await _converse(turns, hello, wire)

    server = await asyncio.start_unix_server(greet, sock=listener)
    await server.serve_forever()


async def _converse(turns: Turns, hello: Header, wire: Wire) -> None:
    answering: dict[int, asyncio.Task[None]] = {}

    async def answer(request: Header, data: bytes) -> None:
        try:
            reply, data = await getattr(turns, request["op"])(data, **request["args"])
        except Exception as error:
            kind = error.kind if isinstance(error, Refusal) else "failed"
            reply, data = {"error": kind, "message": str(error)}, b""
        finally:
            del answering[request["id"]]
        with suppress(OSError):
            await wire.send({"id": request["id"], **reply}, data)

    wire.post(hello)
    with suppress(OSError, EOFError):
        while True:
            request, data = await wire.receive()
            if request["op"] != "cancel":
                answering[request["id"]] = asyncio.create_task(answer(request, data))
            elif task := answering.get(request["id"]):
                asyncio.get_running_loop().call_soon(task.cancel)  # it has begun by then, and only waits
    for task in answering.values():
        asyncio.get_running_loop().call_soon(task.cancel)
