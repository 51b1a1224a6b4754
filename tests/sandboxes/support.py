import asyncio
import socket
from contextlib import asynccontextmanager
from uuid import uuid4

import psutil

from optio.programs import Programs
from optio.sandboxes import open_sandboxes, unix
from optio.sandboxes.base import Job


def sandboxes_for(settings):
    return open_sandboxes(settings, Programs(settings))


def shell(runner, script, **options):
    return Job(**{"argv": ["sh", "-c", script], "cwd": runner.root, "timeout_s": 60, **options})


async def follow(runner, turn, step="step"):
    data = bytearray()
    while True:
        output = await runner.read(turn, step, len(data))
        data += output.data
        if output.exit:
            return data.decode(), output.exit


async def run(runner, script, **options):
    turn = uuid4()
    await runner.start(turn, "step", shell(runner, script, **options))
    return await follow(runner, turn)


async def printed(runner, script, **options):
    text, ending = await run(runner, script, **options)
    assert ending.code == 0, text
    return text.strip()


async def begin(runner, turn, script, step="step", **options):
    """Start a script and wait for its first output."""
    await runner.start(turn, step, shell(runner, script, **options))
    assert (await runner.read(turn, step, 0)).data


def processes_of(turn):
    """Those on this machine whose command line names the turn."""
    return [p for p in psutil.process_iter(["cmdline"]) if str(turn) in " ".join(p.info["cmdline"] or [])]


def unruly(turn):
    """Leaves a daemon that ignores SIGTERM, in a session of its own, and prints once it is there."""
    return f"""
        setsid sh -c 'trap "" TERM; touch {turn}; while :; do sleep 1; done' >/dev/null 2>&1 &
        until [ -e {turn} ]; do sleep 0.005; done; echo ready
    """


def gateway_listener(settings):
    """A socket where sandboxes look for the gateway. Local ones must pass over a dead worker's."""
    if settings.gateway_address:
        return socket.create_server(settings.gateway_address)
    unix.listen(dying := settings.gateway_dir / "dying").close()
    dying.rename(dying.with_name("dead.gateway"))  # only now, or a relay could reach it while it lived
    return unix.listen(settings.gateway_dir / "live.gateway")


@asynccontextmanager
async def serving(handle, sock=None):
    """A server on a free loopback port, or on the given socket."""
    if sock:
        server = await asyncio.start_server(handle, sock=sock)
    else:
        server = await asyncio.start_server(handle, "127.0.0.1", 0)
    try:
        yield None if sock else server.sockets[0].getsockname()[1]
    finally:
        server.close()
