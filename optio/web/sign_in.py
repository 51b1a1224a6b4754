"""Signing in and out. The cookie holds a key of its own, never the token that was signed in with."""

import re
from datetime import datetime

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from optio.api.requests import SESSION_COOKIE, Services, identify
from optio.domain.values import Record
from optio.services import sessions
from optio.services.core import Core
from optio.web.pages import page_router, render

routes = page_router()

_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


class Credentials(Record):
    token: str


@routes.get("/sign-in")
async def form_or_link(request: Request, core: Services, token: str = "") -> Response:
    # A link on another site only fills in the form, or it could swap a visitor's account unseen.
    if not token or request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return render(request, "sign_in.html", next=destination(request), token=token)
    return await _with_session(RedirectResponse(destination(request), 303), request, core, token)


@routes.post("/sign-in")
async def sign_in(request: Request, core: Services, given: Credentials) -> Response:
    return await _with_session(Response(status_code=204), request, core, given.token)


@routes.post("/sign-out")
async def sign_out(request: Request, core: Services) -> Response:
    await identify(request, anyone=True)
    async with core.db.autocommit() as tx:
        await sessions.end(tx, request.cookies.get(SESSION_COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(SESSION_COOKIE)
    return response


async def _with_session(response: Response, request: Request, core: Core, token: str) -> Response:
    caller = await identify(request, token.strip(), anyone=True)
    caller.require_person()
    async with core.db.transaction() as tx:
        session = await sessions.begin(tx, caller)
    return await keep_session(response, request, core, *session)


def destination(request: Request) -> str:
    wanted = request.query_params.get("next", "")
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/"


async def keep_session(
    response: Response, request: Request, core: Core, session: str, expires_at: datetime
) -> Response:
    async with core.db.autocommit() as tx:
        await sessions.end(tx, request.cookies.get(SESSION_COOKIE, ""))
    is_secure = request.url.scheme == "https" or (core.settings.public_url or "").startswith(
        f"https://{request.url.netloc}"
    )
    response.set_cookie(
        SESSION_COOKIE, session, expires=expires_at, httponly=True, samesite="lax", secure=is_secure
    )
    return response
