"""Every failure is answered as `{error, details?}`."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from optio.api.rates import PerMinute, remote_address
from optio.db.database import Unavailable
from optio.domain import errors
from optio.domain.values import Record, explain


class Problem(Record):
    error: str
    details: str | None = None


def answer_errors(app: FastAPI) -> None:
    app.state.refusals = PerMinute(100, "requests without a valid token")
    kinds = (
        errors.OptioError,
        RequestValidationError,
        ValidationError,
        HTTPException,
        Unavailable,
        Exception,
    )
    for kind in kinds:
        app.add_exception_handler(kind, _answer)


def counted(request: Request, error: Exception) -> Exception:
    """The error, or a refusal in its place if the address keeps sending wrong tokens."""
    if isinstance(error, errors.Unauthenticated) and (address := remote_address(request)):
        try:
            request.app.state.refusals.count(address)
        except errors.TooOften as too_often:
            return too_often
    return error


async def _answer(request: Request, error: Exception) -> JSONResponse:
    error = counted(request, error)
    match error:
        case errors.InvalidAt():
            return JSONResponse({"error": str(error), "path": error.path}, 400)
        case errors.OptioError():
            return JSONResponse({"error": str(error)}, error.http_status)
        case RequestValidationError() | ValidationError():
            details = _details(error.errors())
            return JSONResponse({"error": f"The request is not valid. {details}", "details": details}, 400)
        case HTTPException():
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        case Unavailable():
            return JSONResponse(
                {"error": "The database is down, or its disk is full. Try again in a moment."}, 503
            )
        case _:
            return JSONResponse({"error": "Something went wrong in Optio. Its log has the details."}, 500)


def _details(problems: Sequence[Any]) -> str:
    return "; ".join(explain(problem) for problem in problems[:20])
