"""One port for both the gateway and the proxy, so that pods need only one address."""

import asyncio
from collections.abc import Callable
from typing import cast

_LONGEST_METHOD = 32


class Doorway(asyncio.Protocol):
    """A connection whose first request is for a path is the gateway's, and any other is the proxy's."""

    def __init__(
        self, gateway: Callable[[], asyncio.Protocol], proxy: Callable[[], asyncio.Protocol]
    ) -> None:
        self._gateway, self._proxy = gateway, proxy
        self._heard = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._heard += data
        target = self._heard[:_LONGEST_METHOD].partition(b" ")[2]
        if target or len(self._heard) >= _LONGEST_METHOD:
            protocol = self._gateway() if target.startswith(b"/") else self._proxy()
            self._transport.set_protocol(protocol)
            protocol.connection_made(self._transport)
            protocol.data_received(self._heard)
