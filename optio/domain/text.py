"""Making outside text fit to store and to show."""

import base64
import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus

REDACTED = "[redacted]"
SHORTEST_SECRET = 4
"""Hiding a value such as `1` would garble every log and protect nothing."""
_SHORTEST_SECRET_LINE = 8

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])?")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str) -> str:
    """Without terminal escapes and control characters, other than newline and tab."""
    return text if text.isprintable() else _CONTROLS.sub("", _ESCAPES.sub("", text))


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[len(text) - limit + 1 :]


def to_the_cent(usd: Decimal) -> str:
    return "<$0.01" if 0 < usd < Decimal("0.005") else f"${usd:,.2f}"


def first_line(text: str, limit: int) -> str:
    return cut(text.strip().partition("\n")[0].strip(), limit)


class Redactor:
    """Cleans text and hides secrets in it, in the forms that programs commonly print them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets for form in _forms(secret.strip())}
        self._forms = sorted(forms, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        text = plain(text)  # first, or removing a colour code could join the halves of a secret
        for form in self._forms:
            text = text.replace(form, REDACTED)
        return text

    def within(self, value: Any, limit: int, depth: int = 20) -> Any:
        """A JSON value with each string redacted and then cut to `limit`."""
        if isinstance(value, str):
            return cut(self(value), limit)
        if isinstance(value, dict | list) and not depth:
            return "…"
        if isinstance(value, dict):
            return {self(key): self.within(item, limit, depth - 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.within(item, limit, depth - 1) for item in value]
        written = str(value)
        is_too_big = isinstance(value, int) and value.bit_length() > 63
        return self(written) if is_too_big or self(written) != written else value


def _forms(secret: str) -> set[str]:
    if len(secret) < SHORTEST_SECRET:
        return set()
    # Base64 works in threes of bytes, and a secret within a longer text may begin at any of the three.
    shifted = (secret.encode()[skip:] for skip in range(3))
    encoded = (base64.b64encode(data[: len(data) // 3 * 3]).decode() for data in shifted)
    # Output is read a line at a time, so a key of several lines is never seen whole.
    pieces = {*encoded, *(plain(line).strip() for line in secret.splitlines())}
    in_json = (json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
    whole = {plain(secret), *in_json, quote(secret), quote(secret, safe=""), quote_plus(secret)}
    return {form for form in whole if form} | {
        piece for piece in pieces if len(piece) >= _SHORTEST_SECRET_LINE
    }
