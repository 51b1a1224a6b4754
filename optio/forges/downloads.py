"""Fetching a file to which a host has pointed. It is elsewhere, so it is sent no token."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

KEPT_BYTES = 1 << 20
PATIENCE = aiohttp.ClientTimeout(60)


async def end_of(url: str) -> str:
    """The last part of a text of any size. Empty if it cannot be had."""
    kept = bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=PATIENCE, raise_for_status=True) as http,
            http.get(url, proxy=proxy_for(url), allow_redirects=False) as reply,
        ):
            async for piece in reply.content.iter_any():
                kept += piece
                del kept[:-KEPT_BYTES]
    except (aiohttp.ClientError, TimeoutError):
        return ""
    return kept.decode(errors="replace")


def proxy_for(url: str) -> str | None:
    """aiohttp's `trust_env` would also read ~/.netrc, and send what it finds there."""
    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
