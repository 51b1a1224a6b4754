"""The conventions of the routes that Kyoube's clients use: errors with a code, and `companyId`."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from optio.api.errors import counted
from optio.api.requests import StrictRoute, core_of, identify
from optio.domain.access import Caller, Role
from optio.domain.apps.errors import Failure, failure_of, invalid
from optio.domain.encoding import to_json
from optio.domain.errors import Forbidden, Invalid
from optio.domain.rights import Rights
from optio.services.accounts import groups


def as_json(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def failure(request: Request, error: Exception) -> Failure:
    if isinstance(error, RequestValidationError):
        return invalid(error.errors())
    return failure_of(counted(request, error))


class CodedRoute(StrictRoute):
    max_body_bytes = 32 << 20  # an app's source with every character escaped, or a spreadsheet

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_with_codes(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                found = failure(request, error)
                return as_json(found.body, found.status)

        return handle_with_codes


def router(prefix: str, tag: str) -> APIRouter:
    described = Depends(HTTPBearer(scheme_name="token", auto_error=False))
    return APIRouter(prefix=prefix, tags=[tag], route_class=CodedRoute, dependencies=[described])


async def caller_of(request: Request) -> Caller:
    """Anyone with a key: also an agent, and a member who is suspended or may use only apps."""
    body = await request.json() if request.method != "GET" and await request.body() else None
    named = body.get("companyId") if isinstance(body, dict) else None
    if (named := named or request.query_params.get("companyId")) is None:
        return await identify(request, anyone=True)
    try:
        company_id = UUID(str(named))
    except ValueError:
        raise Invalid("companyId must be a uuid") from None
    caller = await identify(request, anyone=True, workspace_id=company_id)
    if caller.workspace_id != company_id:
        raise Forbidden("You don't belong to that company.")
    return caller


async def rights_of(request: Request) -> Rights:
    caller = await caller_of(request)
    return await groups.rights_of((await core_of(request)).db, caller)


async def _manager(request: Request) -> Caller:
    caller = await caller_of(request)
    caller.require(Role.ADMIN)
    return caller


Entitled = Annotated[Rights, Depends(rights_of)]
Manager = Annotated[Caller, Depends(_manager)]
