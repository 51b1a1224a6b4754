"""What every route does with a request before it looks at it: limits, JSON, the caller, repeats."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import urlsplit
from uuid import UUID

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from optio.db.database import Transaction
from optio.domain.access import Caller, Role
from optio.domain.encoding import Json, NotJson, from_json, to_json
from optio.domain.errors import Forbidden, Invalid, TooLarge, Unauthenticated
from optio.domain.values import Record, storable
from optio.services.accounts import keys
from optio.services.apps import links
from optio.services.core import Core
from optio.services.runs import repeats

MAX_BODY_BYTES = 4 << 20
MAX_ANONYMOUS_JSON_BYTES = 64 << 10
MAX_JSON_VALUES = 1_000_000
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
SESSION_COOKIE = "optio_session"
_ABOUT_ONE_RUN = re.compile(
    r"/api/tasks/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"(/(logs|logs/export|events|comments|comments/[^/]+|cancel|retry|resume|messages?))?"
)


async def read_at_most(request: Request, limit: int) -> bytes:
    received = bytearray()
    async for piece in request.stream():
        received += piece
        if len(received) > limit:
            raise TooLarge(f"This request's body may be {limit >> 20} MB at most.")
    return bytes(received)


class StrictRequest(Request):
    max_body_bytes = MAX_BODY_BYTES

    async def body(self) -> bytes:
        if not hasattr(self, "_body"):
            self._body = await read_at_most(self, self.max_body_bytes)
        return self._body

    async def json(self) -> Any:
        if not hasattr(self, "_json"):
            body = (await self.body()).removeprefix(b"\xef\xbb\xbf")
            if len(body) > MAX_ANONYMOUS_JSON_BYTES:
                await identify(self, anyone=True)  # parsed, it may take thirty times its size
                _refuse_too_many_values(body)
            try:
                self._json = storable(from_json(body))
            except NotJson as error:
                raise Invalid(f"The body is not JSON: {error}") from None
        return self._json


def _refuse_too_many_values(body: bytes) -> None:
    def is_over(text: bytes) -> bool:
        return sum(map(text.count, b",[{")) > MAX_JSON_VALUES

    if is_over(body) and is_over(_JSON_STRING.sub(b"", body, 2 * MAX_JSON_VALUES)):
        raise TooLarge(f"A request's body may hold {MAX_JSON_VALUES:,} values at most.")


class StrictRoute(APIRoute):
    max_body_bytes = MAX_BODY_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
                raise Invalid("The address holds a NUL character.")
            request = StrictRequest(request.scope, request.receive)
            request.max_body_bytes = self.max_body_bytes
            if self.body_field and await request.body():
                # Read here, because FastAPI would replace the reason for a refusal with one of its own.
                await request.json()
                if "json" not in request.headers.get("content-type", "").lower():
                    raise Invalid("Send the body with the header Content-Type: application/json.")
            return await handle(request)

        return handle_strictly


def router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictRoute)


async def core_of(connection: HTTPConnection) -> Core:
    core: Core = connection.app.state.core
    return core


async def identify(
    connection: HTTPConnection,
    offered_token: str | None = None,
    *,
    anyone: bool = False,
    workspace_id: UUID | None = None,
) -> Caller:
    """Unless anyone will do, this refuses agents, and members who are inactive or may use only apps."""
    core = await core_of(connection)
    with suppress(ValueError):
        workspace_id = workspace_id or UUID(connection.headers.get("x-workspace-id", ""))
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    token = offered_token or (bearer.strip() if scheme.lower() == "bearer" else None)
    if not token:
        _refuse_other_sites(connection, core)
    token = token or connection.cookies.get(SESSION_COOKIE)
    if core.settings.auth_disabled:
        return await keys.first_owner(core.db, workspace_id)
    if not token:
        raise Unauthenticated("Send a token in the header `Authorization: Bearer`.")
    caller = await keys.authenticate(
        core.db, token, workspace_id, for_socket=connection.scope["type"] == "websocket"
    )
    if not anyone:
        caller.require(Role.VIEWER)
    return caller


def _refuse_other_sites(connection: HTTPConnection, core: Core) -> None:
    """A browser sends its cookie, and reaches loopback, on behalf of any page."""
    origin = connection.headers.get("origin")
    is_ours = origin is None or urlsplit(origin).netloc == connection.headers.get("host")
    if not is_ours and origin not in core.settings.allowed_origins:
        raise Forbidden("Requests from other sites are refused. List yours in OPTIO_ALLOWED_ORIGINS.")


async def _is_about_an_app_task(connection: HTTPConnection) -> bool:
    if found := _ABOUT_ONE_RUN.fullmatch(connection.scope["path"]):
        return await links.find((await core_of(connection)).db, UUID(found[1])) is not None
    return False


class _Needs(HTTPBearer):
    """As an `HTTPBearer`, so that the API's description shows the token."""

    def __init__(self, role: Role) -> None:
        super().__init__(scheme_name="token")
        self.role = role

    async def __call__(self, request: HTTPConnection) -> Any:
        caller = await identify(request, anyone=True)
        if caller.apps_only and await _is_about_an_app_task(request):
            caller = replace(caller, apps_only=False)
        caller.require(self.role)
        return caller


class _NeedsPerson(HTTPBearer):
    async def __call__(self, request: HTTPConnection) -> Any:
        caller = await identify(request, anyone=True)
        caller.require_person()
        return caller


Services = Annotated[Core, Depends(core_of)]
AnyPerson = Annotated[Caller, Depends(_NeedsPerson(scheme_name="token"))]
"""Any active member, even one who may use only apps."""
Viewer = Annotated[Caller, Depends(_Needs(Role.VIEWER))]
Member = Annotated[Caller, Depends(_Needs(Role.MEMBER))]
Admin = Annotated[Caller, Depends(_Needs(Role.ADMIN))]


class Starter:
    """Runs a request that starts work in one transaction, and only once for each `Idempotency-Key`."""

    def __init__(self, core: Core, caller: Caller, key: str | None, request_digest: bytes) -> None:
        self._core, self.caller, self._key, self._request_digest = core, caller, key, request_digest

    async def __call__(self, work: Callable[[Transaction], Awaitable[Record]]) -> Json:
        async with self._core.db.transaction() as tx:

            async def answer() -> Json:
                return (await work(tx)).model_dump(mode="json")

            if not self._key:
                return await answer()
            return await repeats.once(tx, self.caller.user_id, self._key, self._request_digest, answer)


async def _starter(
    request: Request,
    core: Services,
    caller: Member,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Starter:
    body = await request.json() if await request.body() else None
    asked = to_json([str(caller.workspace_id), request.url.path, body], order="sorted")
    return Starter(core, caller, idempotency_key, hashlib.sha256(asked).digest())


Start = Annotated[Starter, Depends(_starter)]
