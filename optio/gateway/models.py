"""Anthropic's Messages API: adds the real key, streams the call through, and charges what it used."""

import asyncio
from functools import cached_property
from typing import Any

import aiohttp
import orjson
from aiohttp import web

from optio.domain.errors import Curable
from optio.domain.turns import incurable
from optio.services.passes import Pass, Passes, Usage
from optio.settings import Settings

MAX_REQUEST_BYTES = 64 << 20

_KEY_NAME = "ANTHROPIC_API_KEY"
_SENT_ON = ("anthropic-", "content-type", "accept", "user-agent", "x-app", "x-stainless-")
_SENT_BACK = ("anthropic-ratelimit-", "content-type", "request-id", "retry-after", "x-should-retry")


class ModelRoutes:
    def __init__(self, passes: Passes, settings: Settings) -> None:
        self._passes, self._url = passes, settings.anthropic_url

    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)
        connector = aiohttp.TCPConnector(limit=0)
        return aiohttp.ClientSession(
            timeout=timeout, connector=connector, cookie_jar=aiohttp.DummyCookieJar(), trust_env=True
        )

    async def close(self) -> None:
        await self._http.close()

    async def forward(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        body = await request.read()
        headers = _only(_SENT_ON, request.headers) | {
            "x-api-key": await self._passes.model_key(holder, _KEY_NAME)
        }
        headers.pop("accept-encoding", None)
        url = f"{self._url}/{request.match_info['route']}"
        try:
            upstream = await self._http.post(
                url, params=request.query, data=body, headers=headers, allow_redirects=False
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Curable(f"Optio could not reach {self._url}: {error}") from error
        async with upstream:
            if upstream.status == 401:
                advice = (
                    f"Anthropic rejected {_KEY_NAME}. Store a new one with `optio secret set {_KEY_NAME}`."
                )
                await self._passes.stop(holder, incurable(advice))
            return await self._relay(request, upstream, holder)

    async def _relay(
        self, request: web.Request, upstream: aiohttp.ClientResponse, holder: Pass
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=upstream.status, headers=_only(_SENT_BACK, upstream.headers))
        await response.prepare(request)
        meter = Meter()

        async def charge() -> None:
            if usage := meter.take():
                await asyncio.shield(self._passes.charge(holder, usage))

        try:
            if upstream.content_type != "text/event-stream":
                meter.read_whole(whole := await upstream.read())
                await charge()
                await response.write(whole)
            async for piece in upstream.content.iter_any():
                if meter.read_stream(piece):
                    await charge()  # before the agent sees the end, so that its next call meets the new total
                await response.write(piece)
        finally:
            await charge()
        return response


def _only(prefixes: tuple[str, ...], headers: Any) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower().startswith(prefixes)}


class Meter:
    """Reads the provider's own usage figures out of an answer."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._message: dict[str, Any] | None = None

    def read_whole(self, body: bytes) -> None:
        self._read_event(b'{"type": "message_start", "message": %s}' % body)

    def read_stream(self, piece: bytes) -> bool:
        """Returns whether the figures are final."""
        *lines, self._unfinished = (self._unfinished + piece).split(b"\n")
        events = [line[5:] for line in lines if line.startswith(b"data:") and b'"message_' in line]
        return [self._read_event(event) for event in events].count(True) > 0

    def _read_event(self, data: bytes) -> bool:
        try:
            event = orjson.loads(data)
        except ValueError:
            return False
        match event:
            case {"type": "message_start", "message": {"model": str(), "usage": dict()} as message}:
                self._message = message
            case {"type": "message_delta", "usage": dict(totals)} if self._message:
                self._message["usage"] |= {name: count for name, count in totals.items() if count is not None}
            case {"type": "message_stop"}:
                return True
        return False

    def take(self) -> Usage | None:
        import genai_prices  # its table of prices is large, and an idle worker has no use for it

        message, self._message = self._message, None
        if not message:
            return None
        extracted = genai_prices.extract_usage(message, provider_id="anthropic")
        try:
            cost = extracted.calc_price().total_price
        except (LookupError, ValueError):
            cost = None
        used = extracted.usage
        counts = (used.input_tokens, used.cache_read_tokens, used.cache_write_tokens, used.output_tokens)
        return Usage(message["model"], *(int(count or 0) for count in counts), cost)
