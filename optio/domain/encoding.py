"""JSON, several times faster than the standard library's."""

from typing import Any

from msgspec import DecodeError, json

Json = dict[str, Any]
NotJson = DecodeError
to_json = json.encode


def from_json(text: bytes | memoryview | str) -> Any:
    try:
        return json.decode(text)
    except (RecursionError, UnicodeError):
        raise NotJson("it nests too deep, or is not UTF-8") from None
