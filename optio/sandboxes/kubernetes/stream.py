"""An exec's stdin and stdout, as a socket."""

import asyncio
import json
import socket
from contextlib import suppress

import aiohttp

_STDIN, _STDOUT, _STDERR, _RESULT = (bytes([channel]) for channel in range(4))
_END_OF_STDIN = b"\xff" + _STDIN


class Stream:
    PROTOCOLS = ("v5.channel.k8s.io",)

    def __init__(self, websocket: aiohttp.ClientWebSocketResponse) -> None:
        self.socket, self._inner = socket.socketpair()
        """The caller's to use and to close. Closing it ends the stream."""
        self.complaint = ""
        """The end of the process's stderr, or else why it did not run."""
        self._websocket = websocket
        self._inner.setblocking(False)
        self.ended = asyncio.create_task(self._carry())

    async def _carry(self) -> None:
        directions = [asyncio.create_task(self._send()), asyncio.create_task(self._receive())]
        try:
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for direction in directions:
                direction.cancel()
            await asyncio.wait(directions)
            self._inner.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._websocket.close(), 1)

    async def _send(self) -> None:
        with suppress(OSError, aiohttp.ClientError):
            while data := await asyncio.get_running_loop().sock_recv(self._inner, 1 << 18):
                await self._websocket.send_bytes(_STDIN + data)
            await self._websocket.send_bytes(_END_OF_STDIN)

    async def _receive(self) -> None:
        with suppress(OSError, ValueError):
            while (message := await self._websocket.receive()).type is aiohttp.WSMsgType.BINARY:
                channel, data = message.data[:1], message.data[1:]
                if channel == _STDOUT and data:
                    await asyncio.get_running_loop().sock_sendall(self._inner, data)
                elif channel == _STDERR:
                    self.complaint = (self.complaint + data.decode(errors="replace"))[-500:]
                elif channel == _RESULT and data:
                    self.complaint = self.complaint or json.loads(data).get("message", "")
