"""The model providers' APIs: which routes are inference, and how each words an error."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from optio.domain.agents import Provider
from optio.domain.errors import Invalid
from optio.domain.loose_json import dig, parsed
from optio.gateway.meters import AnthropicMeter, ChatMeter, GeminiMeter, Meter, ResponsesMeter

_GEMINI_MODEL = r"(v1|v1beta)/models/(?P<model>\w[\w.-]*)"


@dataclass(frozen=True)
class Api:
    label: str
    own_headers: tuple[str, ...]
    routes: dict[str, type[Meter] | None]
    """By pattern. Counting tokens is free."""


APIS = {
    Provider.ANTHROPIC: Api(
        label="Anthropic",
        own_headers=("anthropic-", "x-app"),
        routes={"v1/messages": AnthropicMeter, "v1/messages/count_tokens": None},
    ),
    Provider.OPENAI: Api(
        label="OpenAI",
        own_headers=("openai-beta", "x-codex-", "originator", "session_id", "session-id"),
        routes={"responses(/compact)?": ResponsesMeter, "chat/completions": ChatMeter},
    ),
    Provider.GEMINI: Api(
        label="Google",
        own_headers=("x-goog-api-client",),
        routes={
            f"{_GEMINI_MODEL}:(generateContent|streamGenerateContent)": GeminiMeter,
            f"{_GEMINI_MODEL}:countTokens": None,
        },
    ),
}

_ERROR_NAMES = {
    401: ("authentication_error", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    503: ("api_error", "UNAVAILABLE"),
}
# A 429 that no wait will cure: credit or quota is used up, or the call alone is over the limit.
_LASTING = re.compile(rb"insufficient_quota|Request too large|limit: 0\b|spend_limit")


def token_in(headers: Mapping[str, str]) -> str:
    sent = (headers.get(name) for name in ("x-api-key", "x-goog-api-key", "authorization"))
    return next(filter(None, sent), "").removeprefix("Bearer ")


def metered(meter: type[Meter] | None, body: bytes) -> bytes:
    """The request, such that its answer will state its usage."""
    if meter not in (ChatMeter, ResponsesMeter):
        return body
    if not isinstance(request := parsed(body), dict):
        raise Invalid("The request must be a JSON object.")
    if request.get("background"):
        raise Invalid("Optio cannot count the cost of a background response. Leave `background` out.")
    options = given if isinstance(given := request.get("stream_options"), dict) else {}
    if meter is ChatMeter and request.get("stream") and options.get("include_usage") is not True:
        return json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode()
    return body


def rejects_key(status: int, body: bytes) -> bool:
    return status == 401 or (status == 400 and b'"API_KEY_INVALID"' in body)


def is_out_of_quota(status: int, body: bytes) -> bool:
    return status == 429 and _LASTING.search(body) is not None


def error_body(provider: str | None, status: int, message: str) -> dict[str, Any]:
    kind, name = _ERROR_NAMES.get(status, ("invalid_request_error", "INVALID_ARGUMENT"))
    match provider:
        case Provider.ANTHROPIC:
            return {"type": "error", "error": {"type": kind, "message": message}}
        case Provider.GEMINI:
            return {"error": {"code": status, "message": message, "status": name}}
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_message(body: bytes) -> str:
    return str(dig(parsed(body), "error", "message") or body.decode(errors="replace"))
