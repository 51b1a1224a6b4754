"""Frames on one byte stream: two lengths, a JSON header, then raw bytes.

The runner opens with a hello that states `VERSION`. After that each request has an `id`, an `op` and
its `args`. Answers come in any order, each with its `id`; a refusal has an `error` and a `message`.
"""

from __future__ import annotations

import asyncio
import json
import struct
from typing import Any

VERSION = 1
CHUNK = 1 << 20
"""The most output, or the most of a file, that one frame carries."""

Header = dict[str, Any]
_LENGTHS = struct.Struct("!II")


class Refusal(Exception):
    """A request that was not carried out. The worker picks its own error by `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._sending = asyncio.Lock()

    def post(self, header: Header, data: bytes = b"") -> None:
        """Queue a whole frame in one step, so that no cancellation can leave half of it."""
        if not self._writer.is_closing():
            text = json.dumps(header).encode()
            self._writer.write(_LENGTHS.pack(len(text), len(data)) + text + data)

    async def send(self, header: Header, data: bytes = b"") -> None:
        async with self._sending:
            self.post(header, data)
            await self._writer.drain()

    async def receive(self, limit: int | None = None) -> tuple[Header, bytes]:
        header_size, data_size = _LENGTHS.unpack(await self._reader.readexactly(_LENGTHS.size))
        if limit is not None and header_size + data_size > limit:
            raise ValueError(f"a frame of {header_size + data_size} bytes is over the limit of {limit}")
        header = json.loads(await self._reader.readexactly(header_size))
        return header, await self._reader.readexactly(data_size)

    def close(self) -> None:
        self._writer.transport.abort()
