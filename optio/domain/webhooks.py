"""A webhook's delivery: who sent it, what it says, and whether it is wanted or a repeat."""

import codecs
import hashlib
import hmac
import re
from collections.abc import Mapping
from email.message import Message
from typing import Annotated, Any
from urllib.parse import parse_qs

from pydantic import AfterValidator, Field

from optio.domain.encoding import NotJson, from_json
from optio.domain.errors import Invalid, Unauthenticated
from optio.domain.templates import ABSENT, as_text, look_up, render
from optio.domain.text import cut
from optio.domain.values import storable

MAX_BODY_BYTES = 1 << 20
# Python would decode these too: some in quadratic time, and the others to halves of characters.
_NOT_CHARSETS = {"idna", "punycode", "utf-7", "unicode-escape", "raw-unicode-escape"}
SIGNATURE_HEADERS = ("X-Optio-Signature", "X-Hub-Signature-256")

_BODY_PATH = re.compile(r"[^.\[\]*]+(\.[^.\[\]*]+)*")


def hook_path(text: str) -> str:
    path = text.strip().strip("/")
    if not re.fullmatch(r"(?!\.+$)[A-Za-z0-9._~-]{1,200}", path):
        raise Invalid("A webhook's path is one segment of a URL: up to 200 letters, digits and . _ ~ -")
    return path


def header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name := text.strip()):
        raise Invalid("That is not a header's name. Give one such as Sentry-Hook-Signature.")
    return name


def body_path(text: str) -> str:
    if not _BODY_PATH.fullmatch(path := text.strip()):
        raise Invalid(
            f"{cut(text, 60)!r} is not a path in the body. Join keys and positions with dots, "
            "as in $.alerts.0.status; there are no brackets or wildcards."
        )
    return path


BodyPath = Annotated[str, Field(max_length=500), AfterValidator(body_path)]
ParamPaths = Annotated[dict[str, BodyPath], Field(max_length=200)]
"""A webhook's `paramMapping`."""
_Plain = str | bool | int | float | None
Filter = Annotated[
    dict[BodyPath, _Plain | Annotated[list[_Plain], Field(min_length=1, max_length=200)]],
    Field(max_length=50),
]


def verify(secret: str, headers: Mapping[str, str], body: bytes, signature_header: str | None = None) -> None:
    """Pass a delivery that is signed with the secret, or that bears it."""
    sent = {name.lower(): value.strip() for name, value in headers.items()}
    names = [signature_header, *SIGNATURE_HEADERS] if signature_header else SIGNATURE_HEADERS
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    proofs = [(sent.get(name.lower(), "").lower().removeprefix("sha256="), signature) for name in names]
    scheme, _, token = sent.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        proofs.append((token.strip(), secret))
    if not any(hmac.compare_digest(given.encode(), wanted.encode()) for given, wanted in proofs):
        raise Unauthenticated(
            f"The signature is missing or wrong. Send the body's HMAC-SHA256, in hex, in {names[0]}, "
            "or send the secret as a bearer token."
        )


def read_body(body: bytes, content_type: str | None) -> dict[str, Any]:
    """A JSON object or a form. No body at all is an empty object."""
    header = Message()
    header["content-type"] = content_type or ""
    charset = header.get_content_charset() or "utf-8"
    try:
        if codecs.lookup(charset).name in _NOT_CHARSETS:
            raise LookupError
        text = body.decode(charset).removeprefix("\ufeff").strip()
        # `curl -d` calls its JSON a form.
        if header.get_content_type() == "application/x-www-form-urlencoded" and not text.startswith(
            ("{", "[")
        ):
            value = _form(text, charset)
        else:
            value = from_json(text or "{}")
    except NotJson as error:
        raise Invalid(f"The body is not valid JSON: {error}.") from None
    except (LookupError, ValueError):
        raise Invalid(f"The body cannot be read as {cut(charset, 40)!r} text.") from None
    if not isinstance(value, dict):
        raise Invalid("The body must be a JSON object or a form.")
    storable(value)
    return value


def _form(text: str, charset: str) -> Any:
    fields = parse_qs(text, keep_blank_values=True, encoding=charset, errors="strict")
    if list(fields) == ["payload"] and fields["payload"][0].lstrip().startswith("{"):
        return from_json(fields["payload"][0])  # as GitHub and Slack send it
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def webhook_params(mapping: Mapping[str, str] | None, body: Mapping[str, Any]) -> dict[str, Any]:
    """The whole body, or only what is mapped. A path that leads nowhere supplies nothing."""
    if mapping is None:
        return dict(body)
    return {name: value for name, path in mapping.items() if (value := _at(body, path)) is not ABSENT}


def mismatch(when: Mapping[str, Any], body: Mapping[str, Any]) -> str | None:
    """Why the filter turns this body away, if it does.

    Values compare as text, since a form holds nothing else, and what is absent counts as null.
    Of a list in the body, one item is enough.
    """
    for path, expected in when.items():
        value = _at(body, path)
        found, wanted = _texts(None if value is ABSENT else value), _texts(expected)
        if set(found).isdisjoint(wanted):
            seen = "absent" if value is ABSENT else repr(cut(as_text(value), 100))
            return f"{path} is {seen}, not {cut(' or '.join(map(repr, wanted)), 200)}."
    return None


def dedupe_key(template: str | None, values: Mapping[str, Any]) -> str | None:
    """None when the key is blank or lacks a value, or unrelated deliveries would count as repeats."""
    key = render(template or "", values)
    return None if key.missing or not key.text.strip() else hashlib.sha256(key.text.encode()).hexdigest()


def _at(body: Mapping[str, Any], path: str) -> Any:
    return body if path == "$" else look_up(body, path.removeprefix("$."))


def _texts(value: Any) -> list[str]:
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]
