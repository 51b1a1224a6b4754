"""A git host's answer, whichever library fetched it."""

from collections.abc import Mapping
from dataclasses import dataclass

from optio.domain.encoding import Json, from_json


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes

    def number(self, header: str) -> int | None:
        value = self.headers.get(header, "")
        return int(value) if value.isdecimal() else None

    @property
    def reason(self) -> str:
        """What the host said was wrong."""
        try:
            said = from_json(self.body)
            parts = [said.get("message"), *map(_detail, said.get("errors") or ())]
        except (ValueError, AttributeError):  # a proxy's page, say
            parts = []
        return ": ".join(str(part).rstrip(".") for part in parts if part) or f"HTTP {self.status}"


def _detail(error: Json | str) -> str:
    if isinstance(error, str):
        return error
    return error.get("message") or f"{error.get('field')} is {error.get('code')}"


def login_of(user: Json | None) -> str | None:
    """None once the account is deleted."""
    return user["login"] if user else None
