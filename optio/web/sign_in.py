"""Signing in and out. The cookie holds a key of its own, never the token that was signed in with."""

import re
from datetime import timedelta

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from optio.api.requests import SESSION_COOKIE, Services, identify
from optio.domain.access import Caller
from optio.domain.values import Record
from optio.services.accounts import sessions
from optio.services.core import Core
from optio.web.pages import page_router, render

routes = page_router()

SESSION_LIFE = timedelta(days=30)
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


class Credentials(Record):
    token: str


@routes.get("/sign-in")
async def form_or_link(request: Request, core: Services, token: str = "") -> Response:
    # A link on another site only fills in the form, or it could swap a visitor's account unseen.
    if not token or request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return render(request, "sign_in.html", next=destination(request), token=token)
    return await _with_token(RedirectResponse(destination(request), 303), request, core, token)


@routes.post("/sign-in")
async def sign_in(request: Request, core: Services, given: Credentials) -> Response:
    return await _with_token(Response(status_code=204), request, core, given.token)


@routes.post("/sign-out")
async def sign_out(request: Request, core: Services) -> Response:
    await identify(request, anyone=True)
    await sessions.end(core.db, request.cookies.get(SESSION_COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(SESSION_COOKIE)
    return response


async def _with_token(response: Response, request: Request, core: Core, token: str) -> Response:
    caller = await identify(request, token.strip(), anyone=True)
    return await begin_session(response, request, core, caller, SESSION_LIFE)


def destination(request: Request) -> str:
    wanted = request.query_params.get("next", "")
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/"


async def begin_session(
    response: Response, request: Request, core: Core, caller: Caller, life: timedelta
) -> Response:
    """In place of the one that the browser had."""
    caller.require_person()
    async with core.db.transaction() as tx:
        token, end = await sessions.begin(tx, caller, life)
        await sessions.end(tx, request.cookies.get(SESSION_COOKIE, ""))
    is_published_secure = (core.settings.public_url or "").startswith(f"https://{request.url.netloc}")
    is_secure = request.url.scheme == "https" or is_published_secure
    response.set_cookie(SESSION_COOKIE, token, expires=end, httponly=True, samesite="lax", secure=is_secure)
    return response
