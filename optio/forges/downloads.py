"""Fetching a file to which a host has pointed. It is elsewhere, so it is sent no token."""

import aiohttp

from optio.kit import outbound

KEPT_BYTES = 1 << 20
PATIENCE = aiohttp.ClientTimeout(60)


async def end_of(url: str) -> str:
    """The last part of a text of any size. Empty if it cannot be had."""
    kept = bytearray()
    try:
        async with (
            outbound.session(PATIENCE, raise_for_status=True) as http,
            http.get(url, allow_redirects=False) as reply,
        ):
            async for piece in reply.content.iter_any():
                kept += piece
                del kept[:-KEPT_BYTES]
    except (aiohttp.ClientError, TimeoutError):
        return ""
    return kept.decode(errors="replace")
