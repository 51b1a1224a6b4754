"""Reading JSON that a CLI or a provider wrote, of which nothing can be assumed."""

import json
from contextlib import suppress
from typing import Any

from optio.domain.encoding import NotJson, from_json


def parsed(data: str | bytes) -> Any:
    """None if it is not JSON."""
    try:
        return from_json(data)
    except NotJson:
        with suppress(ValueError, RecursionError):
            return json.loads(data)  # slower, but it takes the half surrogates that JavaScript's cuts leave
    return None


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(value: Any, *keys: str) -> int:
    found = dig(value, *keys)
    return found if type(found) is int and 0 <= found < 1 << 40 else 0
