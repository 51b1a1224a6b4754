"""Failures as apps and agents are told them: a code, and a message that begins with it."""

import logging
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from optio.domain import errors
from optio.domain.values import explain

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    status: int
    code: str
    message: str

    @property
    def body(self) -> dict[str, str]:
        return {"error": f"{self.code}: {self.message}", "code": self.code}


_CODES: dict[type[errors.OptioError], str] = {
    errors.Invalid: "invalid",
    errors.Forbidden: "forbidden",
    errors.NotFound: "not_found",
    errors.Disabled: "disabled",
    errors.Conflict: "conflict",
    errors.TooLarge: "limit",
    errors.TooOften: "limit",
}


def failure_of(error: Exception) -> Failure:
    if isinstance(error, errors.Unauthenticated):
        return Failure(401, "forbidden", "unauthenticated")
    if isinstance(error, ValidationError):
        return invalid(error.errors())
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return Failure(kind.http_status, code, str(error))
    # Without the error's message, which may quote a row.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return Failure(500, "error", "internal error")


def invalid(problems: Sequence[Mapping[str, Any]]) -> Failure:
    return Failure(400, "invalid", "; ".join(explain(problem)[:4500] for problem in problems[:20]))
