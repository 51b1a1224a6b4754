"""Failures as apps and agents are told them: a code, and a message that begins with it."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from optio.domain import errors
from optio.domain.values import explain


@dataclass(frozen=True)
class Failure:
    status: int
    code: str
    message: str

    @property
    def body(self) -> dict[str, str]:
        return {"error": f"{self.code}: {self.message}", "code": self.code}


INTERNAL = Failure(500, "error", "internal error")
_CODES = {
    errors.Invalid: (400, "invalid"),
    errors.Forbidden: (403, "forbidden"),
    errors.NotFound: (404, "not_found"),
    errors.Conflict: (409, "conflict"),
    errors.Disabled: (409, "disabled"),
    errors.TooLarge: (413, "limit"),
    errors.TooOften: (429, "limit"),
}


def failure_of(error: Exception) -> Failure:
    if isinstance(error, errors.Unauthenticated):
        return Failure(401, "forbidden", "unauthenticated")
    if isinstance(error, ValidationError):
        return invalid(error.errors())
    known = (Failure(*code, str(error)) for kind, code in _CODES.items() if isinstance(error, kind))
    return next(known, INTERNAL)


def invalid(problems: Sequence[Mapping[str, Any]]) -> Failure:
    return Failure(400, "invalid", "; ".join(explain(problem)[:4500] for problem in problems[:20]))


def where_raised(error: Exception) -> str:
    """For the log. It leaves out the error's message, which may quote a row."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
