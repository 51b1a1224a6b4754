"""Calling the outside on an agent's behalf."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property

import aiohttp
from aiohttp import web

from optio.domain.errors import Curable
from optio.kit import outbound

MAX_REQUEST_BYTES = 64 << 20


class Upstream:
    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)
        return outbound.session(timeout, connector=aiohttp.TCPConnector(limit=0))

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> aiohttp.ClientResponse:
        """No redirect is followed, so a credential goes to `url` alone."""
        try:
            return await self._http.request(
                method, url, data=body or None, headers=headers, allow_redirects=False
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Curable(f"Optio could not reach {url.partition('?')[0]}: {error}") from error

    async def close(self) -> None:
        await self._http.close()


async def relay(
    request: web.Request,
    answer: aiohttp.ClientResponse,
    headers: tuple[str, ...],
    watch: Callable[[bytes], Awaitable[None]] | None = None,
) -> web.StreamResponse:
    """Pass on each piece as it comes. `watch` sees it first, and an empty one at the end."""
    response = web.StreamResponse(status=answer.status, headers=only(headers, answer.headers))
    try:
        await response.prepare(request)
        while True:
            piece = await answer.content.readany()
            if watch:
                await watch(piece)
            if not piece:
                break
            await response.write(piece)
    except (aiohttp.ClientError, ConnectionError, TimeoutError):
        if request.transport:
            request.transport.close()  # so that a cut answer does not look whole
    return response


def only(prefixes: tuple[str, ...], headers: Mapping[str, str]) -> dict[str, str]:
    """Never an encoding: each side of the gateway agrees on its own."""
    named = ((name.lower(), value) for name, value in headers.items())
    return {name: value for name, value in named if name.startswith(prefixes) and name != "accept-encoding"}
