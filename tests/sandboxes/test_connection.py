"""The worker against runners that misbehave."""

import asyncio
import socket
import struct
from uuid import uuid4

import pytest

from optio.domain.errors import Incurable, TooLarge
from optio.sandboxes.base import RunnerUnreachable
from optio.sandboxes.connection import Connection
from optio.sandboxes.runner.wire import CHUNK, VERSION, Wire

HELLO = {"version": VERSION, "root": "/workspace", "env": {}, "gateway_url": "", "proxy_url": None}


@pytest.fixture
async def ends():
    ours, theirs = [await asyncio.open_unix_connection(sock=end) for end in socket.socketpair()]
    yield ours, theirs
    ours[1].close()
    theirs[1].close()


def frame(header):
    return struct.pack("!II", len(header), 0) + header


async def test_another_version_is_named(ends):
    ours, theirs = ends
    Wire(*theirs).post({"version": 99})
    with pytest.raises(Incurable, match=f"protocol 99 and this Optio {VERSION}"):
        await Connection.open(*ours)


@pytest.mark.parametrize(
    "nonsense",
    [
        b"\xff" * 8,
        frame(b"{"),
        frame(b"[]"),
        frame(b"[" * 100_000),
        frame(b'{"id": 0, "exit": {"code": "x"}}'),
    ],
    ids=["huge", "not JSON", "not an object", "too deep", "wrong type"],
)
async def test_nonsense_breaks_the_connection(ends, nonsense):
    ours, theirs = ends
    Wire(*theirs).post(HELLO)
    connection = await Connection.open(*ours)
    theirs[1].write(nonsense)
    for _ in range(2):
        with pytest.raises(RunnerUnreachable):
            await connection.read(uuid4(), "step", 0)


async def test_a_runner_that_falls_silent_is_noticed(ends, monkeypatch):
    monkeypatch.setattr("optio.sandboxes.connection.PING_GAP_S", 0.01)
    monkeypatch.setattr("optio.sandboxes.connection.PING_TIMEOUT_S", 0.01)
    ours, theirs = ends
    Wire(*theirs).post(HELLO)
    connection = await Connection.open(*ours)
    with pytest.raises(RunnerUnreachable, match="stopped answering"):
        await connection.read(uuid4(), "step", 0)


async def test_a_file_that_claims_to_be_small_is_still_limited(ends):
    ours, theirs = ends
    wire = Wire(*theirs)
    wire.post(HELLO)
    connection = await Connection.open(*ours)
    wire.post({"id": 0, "size": 1}, bytes(CHUNK))
    with pytest.raises(TooLarge):
        await connection.read_file("/workspace/file", 1000)
    await connection.close()
