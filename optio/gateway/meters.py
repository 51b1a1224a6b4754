"""Reading the provider's own usage figures out of an answer as it passes, and pricing them."""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from decimal import Decimal
from typing import Any, ClassVar

from optio.domain.loose_json import parsed
from optio.domain.text import cut, plain
from optio.domain.usage import Usage

_BYTES_PER_TOKEN = 4
_MODEL = re.compile(rb'"model"\s*:\s*"([\w.:/@\[\]-]{1,200})"')
_GENERATED = re.compile(
    rb'"(?:text|thinking|partial_json|delta|content|arguments|reasoning_content)": ?"((?:[^"\\]+|\\.)*+)"'
)


class Meter(ABC):
    price_list: ClassVar[str]
    flavor: ClassVar[str] = "default"
    """With `price_list`, how genai-prices names this format."""

    def __init__(self, url: str, request_bytes: int, model: str) -> None:
        self.url, self.request_bytes, self.model = url, request_bytes, model
        self._unfinished = bytearray()
        self._generated = 0
        self.is_stream = True
        self.answer: dict[str, Any] = {}
        """Its model and usage, laid out as in an answer that is not streamed."""
        self.is_whole = False

    @property
    def request_tokens(self) -> int:
        return _tokens(self.request_bytes)

    @abstractmethod
    def read_event(self, event: Any) -> None: ...

    def read(self, piece: bytes) -> None:
        self._unfinished += piece
        if self.is_stream and b"\n" in piece:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
                self._generated += sum(map(len, _GENERATED.findall(data)))
                self.read_event("[DONE]" if data == b"[DONE]" else parsed(bytes(data)))

    def read_end(self) -> None:
        if self.is_stream:
            self.read(b"\n")
            return
        self._generated, whole = len(self._unfinished), parsed(bytes(self._unfinished))
        last = whole[-1] if isinstance(whole, list) and whole else whole  # Gemini can stream a list
        self.answer, self.is_whole = last if isinstance(last, dict) else {}, True

    def usage(self) -> Usage:
        """What a cut answer did not say is estimated from its size. The first call is slow."""
        import genai_prices  # its table of prices is large, and an idle worker has no use for it

        formats = genai_prices.data_snapshot.get_snapshot().find_provider(None, self.price_list, None)
        try:
            model, used = formats.extract_usage(self.answer, api_flavor=self.flavor)
        except (ValueError, TypeError):
            model, used = None, genai_prices.Usage()
        if not (self.is_whole and used.reported_value("input_tokens")):
            used.input_tokens = used.reported_value("input_tokens") or self.request_tokens
            used.output_tokens = max(used.reported_value("output_tokens"), _tokens(self._generated))
        model = cut(plain(model or self.model), 200)
        names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
        counts = {name: int(used.reported_value(name)) for name in names}
        return Usage(model=model, cost_usd=self._cost(used, model), **counts)

    def _cost(self, used: Any, model: str) -> Decimal | None:
        import genai_prices

        tier = self.answer.get("service_tier")
        context = {"service_tier": tier} if isinstance(tier, str) else None
        # A proxy may serve any maker's models in this format.
        sellers: list[Any] = [{"provider_api_url": self.url}, {"provider_id": self.price_list}, {}]
        for seller in sellers:
            with suppress(LookupError, ValueError):
                return genai_prices.calc_price(used, model, price_context=context, **seller).total_price
        return None


class AnthropicMeter(Meter):
    price_list = "anthropic"

    def read_event(self, event: Any) -> None:
        match event:
            case {"type": "message_start", "message": {"usage": dict()} as message}:
                self.answer = dict(message)
            case {"type": "message_delta", "usage": dict(totals)} if self.answer:
                self.answer["usage"] |= {name: count for name, count in totals.items() if count is not None}
            case {"type": "message_stop"}:
                self.is_whole = True


class ResponsesMeter(Meter):
    price_list, flavor = "openai", "responses"

    def read_event(self, event: Any) -> None:
        match event:
            case {
                "type": "response.completed" | "response.incomplete" | "response.failed",
                "response": dict(),
            }:
                self.answer, self.is_whole = event["response"], True


class ChatMeter(Meter):
    price_list, flavor = "openai", "chat"

    def read_event(self, event: Any) -> None:
        match event:
            case {"usage": dict()}:
                self.answer = event
            case "[DONE]":
                self.is_whole = True


class GeminiMeter(Meter):
    price_list = "google"

    def read_event(self, event: Any) -> None:
        match event:
            case {"usageMetadata": dict()}:
                self.answer = event

    def read_end(self) -> None:
        super().read_end()
        self.is_whole = True  # no event marks the end


METERS = {meter.__name__: meter for meter in Meter.__subclasses__()}


def requested_model(request: bytes) -> str:
    """For an answer that names none. A request can be megabytes, so it is searched and not parsed."""
    return found[1].decode() if (found := _MODEL.search(request)) else "unknown"


def _tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)
