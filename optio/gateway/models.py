"""Model calls: adds the real key, streams the call through, and charges what it used."""

import asyncio
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from urllib.parse import urlencode
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

import aiohttp
from aiohttp import web

from optio.agent_types import AGENT_TYPES
from optio.db.database import Unavailable
from optio.db.tables import OpenCall
from optio.domain.agents import Provider
from optio.domain.errors import Curable, Forbidden, Incurable, KeyRejected, NotFound
from optio.domain.secrets import rejected
from optio.domain.text import Redactor, cut
from optio.domain.turns import failed_by
from optio.domain.usage import Usage
from optio.gateway import providers
from optio.gateway.headroom import Headroom
from optio.gateway.meters import METERS, Meter, requested_model
from optio.gateway.upstream import Upstream, only, relay
from optio.kit.background import meanwhile
from optio.services.execution.passes import Pass, Passes
from optio.services.money import ledger
from optio.settings import Settings

_SENT_ON = ("content-type", "accept", "user-agent", "x-stainless-")
_SENT_BACK = (
    "anthropic-ratelimit-",
    "content-type",
    "request-id",
    "x-request-id",
    "retry-after",
    "x-should-",
)
_BUSY = (429, 529)
_PATIENCE_S = 3600
_LONGEST_PAUSE_S = 60
_ACTIVITY_EVERY_S = 10


@dataclass
class _Call:
    holder: Pass
    provider: Provider
    key: str
    url: str
    headers: dict[str, str]
    body: bytes
    meter: Meter | None
    id: UUID = field(default_factory=uuid4)
    is_owed: bool = False
    """The provider may be at work on it, and it has not been charged."""


class ModelRoutes:
    def __init__(self, passes: Passes, upstream: Upstream, settings: Settings) -> None:
        self._passes, self._upstream, self._settings = passes, upstream, settings
        self._headrooms: WeakValueDictionary[UUID, Headroom] = WeakValueDictionary()
        self._charging: set[asyncio.Task[None]] = set()
        self._sweeping = asyncio.create_task(self._sweep(settings.health_check_interval / 1000))

    async def _sweep(self, every_s: float) -> None:
        while True:
            await asyncio.sleep(every_s)
            with suppress(Unavailable):
                await self._passes.charge_abandoned(_estimate)

    async def close(self) -> None:
        self._sweeping.cancel()
        if self._charging:
            await asyncio.wait(self._charging, timeout=10)

    async def forward(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        stall_s = (holder.turn.recipe.stall_threshold_ms or self._settings.stall_threshold_ms) / 1000
        try:
            with meanwhile(self._passes.keep_active(holder, min(stall_s / 4, _ACTIVITY_EVERY_S))):
                return await self._within_budget(request, holder)
        except Incurable as error:
            await self._passes.stop(holder, failed_by(error))
            raise

    async def _within_budget(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        headroom = self._headrooms.setdefault(holder.turn.id, Headroom())
        calls_ended = headroom.calls_ended  # before the body, which may be slow to come
        call = await self._prepare(request, holder)
        amount = ledger.likely_cost(call.meter.request_tokens) if call.meter else Decimal(0)
        async with headroom.reserving(amount, holder, calls_ended, partial(self._admit_again, request)):
            return await self._forward(request, call)

    async def _admit_again(self, request: web.Request) -> Pass:
        holder = await self._passes.admit(providers.token_in(request.headers))
        await self._passes.require_budget(holder)
        return holder

    async def _prepare(self, request: web.Request, holder: Pass) -> _Call:
        provider, route = Provider(request.match_info["provider"]), request.match_info["route"]
        api, recipe = providers.APIS[provider], holder.turn.recipe
        if not AGENT_TYPES[recipe.agent_type].may_call(recipe, provider):
            raise Forbidden(f"This task's agent does not use {api.label}.")
        matches = (re.fullmatch(pattern, route) for pattern in api.routes)
        if request.method != "POST" or not (found := next(filter(None, matches), None)):
            raise NotFound("Optio forwards only the routes that call a model.")
        await self._passes.require_budget(holder)
        key = (await self._passes.secrets(holder, [provider.key_name]))[provider.key_name]
        if not key.isprintable():
            raise Incurable(f"{provider.key_name} holds a line break. Store it again, then retry.")
        query = urlencode({name: request.query[name] for name in ("alt", "beta") if name in request.query})
        url = f"{self._settings.url_of(provider)}/{route}?{query}".removesuffix("?")
        headers = only(_SENT_ON + api.own_headers, request.headers) | provider.headers_for(key)
        kind = api.routes[found.re.pattern]
        body = providers.metered(kind, await request.read())
        meter = (
            kind(url, len(body), found.groupdict().get("model") or requested_model(body)) if kind else None
        )
        return _Call(holder, provider, key, url, headers, body, meter)

    async def _forward(self, request: web.Request, call: _Call) -> web.StreamResponse:
        give_up_at, back_off_s = time.monotonic() + _PATIENCE_S, 0.5
        try:
            while True:
                async with await self._send(call) as answer:
                    if answer.status < 300:
                        return await self._stream(request, answer, call)
                    refusal = await _read_refusal(answer, call)
                if answer.status not in _BUSY or time.monotonic() > give_up_at:
                    headers = only(_SENT_BACK, answer.headers)
                    return web.Response(status=answer.status, headers=headers, text=refusal)
                await asyncio.sleep(max(_retry_after(answer.headers), back_off_s * random.uniform(1, 1.5)))
                back_off_s = min(back_off_s * 2, _LONGEST_PAUSE_S)
        finally:
            await self._charge(call)

    async def _send(self, call: _Call) -> aiohttp.ClientResponse:
        call.is_owed = True  # even if the agent hangs up before the first byte
        if meter := call.meter:
            facts = {"url": meter.url, "model": meter.model, "request_bytes": meter.request_bytes}
            await self._passes.open_call(call.holder, call.id, meter=type(meter).__name__, **facts)
        try:
            answer = await self._upstream.send("POST", call.url, call.headers, call.body)
        except Curable:
            await self._waive(call)
            raise
        if answer.status >= 300:
            await self._waive(call)
        return answer

    async def _waive(self, call: _Call) -> None:
        call.is_owed = False
        await self._passes.waive(call.id)

    async def _stream(
        self, request: web.Request, answer: aiohttp.ClientResponse, call: _Call
    ) -> web.StreamResponse:
        if not (meter := call.meter):
            return await relay(request, answer, _SENT_BACK)
        meter.is_stream = answer.content_type == "text/event-stream"

        async def watch(piece: bytes) -> None:
            if piece:
                meter.read(piece)
            else:
                meter.read_end()
            if meter.is_whole:
                # Before the agent sees the end, so that its next call meets the new total.
                await self._charge(call)

        return await relay(request, answer, _SENT_BACK, watch)

    async def _charge(self, call: _Call) -> None:
        """Goes on even if the request is dropped."""

        async def charge(meter: Meter) -> None:
            await self._passes.charge(call.holder, call.id, await asyncio.to_thread(meter.usage))

        if call.is_owed and call.meter:
            call.is_owed = False
            self._charging.add(task := asyncio.create_task(charge(call.meter)))
            task.add_done_callback(self._charging.discard)
            await asyncio.shield(task)


def _estimate(call: OpenCall) -> Usage:
    return METERS[call.meter](call.url, call.request_bytes, call.model).usage()


async def _read_refusal(answer: aiohttp.ClientResponse, call: _Call) -> str:
    """Raises if no later call can fare better."""
    body = b""
    with suppress(aiohttp.ClientError, TimeoutError):
        body = await answer.read()
    label, key_name = providers.APIS[call.provider].label, call.provider.key_name
    redact = Redactor([call.key])
    if providers.rejects_key(answer.status, body):
        raise KeyRejected(rejected(label, key_name), key_name)
    if providers.is_out_of_quota(answer.status, body):
        reason = cut(redact(providers.error_message(body)), 500)
        raise Incurable(f"{label} allows no such call on {key_name}: {reason}")
    return redact(body.decode(errors="replace"))


def _retry_after(headers: Mapping[str, str]) -> float:
    seconds = re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get("retry-after", ""))
    return min(float(seconds[0]), _PATIENCE_S) if seconds else 0
