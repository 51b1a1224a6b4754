"""Signing in through OpenID Connect: the authorization code flow, with PKCE."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from optio.api.requests import Services
from optio.domain import admittance
from optio.domain.errors import Curable, NotFound, Unauthenticated
from optio.services.accounts import identities
from optio.services.core import Core
from optio.web.pages import page_router
from optio.web.sign_in import begin_session, destination

PATH = "/sign-in/oidc"
SESSION_LIFE = timedelta(hours=12)
"""Optio hears of a change at the provider only at the next sign-in."""

routes = page_router(PATH)

_FLOW_COOKIE = "optio_sign_in"


@routes.get("")
async def begin(request: Request, core: Services) -> Response:
    request.scope["session"] = {"next": destination(request)}
    with _explaining():
        response: Response = await _provider(core).authorize_redirect(
            request, f"{core.settings.public_url}{PATH}/callback"
        )
    sealed = core.vault.seal_json(request.session, PATH)
    is_secure = (core.settings.public_url or "").startswith("https:")
    response.set_cookie(_FLOW_COOKIE, sealed, max_age=600, path=PATH, httponly=True, secure=is_secure)
    return response


@routes.get("/callback")
async def finish(request: Request, core: Services) -> Response:
    request.scope["session"] = core.vault.open_json(request.cookies.get(_FLOW_COOKIE, ""), PATH) or {}
    provider, settings = _provider(core), core.settings
    with _explaining():
        token = await provider.authorize_access_token(request)
        if not (claims := token.get("userinfo")):
            raise Unauthenticated("The provider sent no ID token. OPTIO_OIDC_SCOPES must include openid.")
        if "userinfo_endpoint" in provider.server_metadata:  # some providers tell of groups only there
            more = await provider.userinfo(token=token)
            claims = {**more, **claims} if more.get("sub") == claims["sub"] else claims
    role = admittance.role_of(claims, settings.oidc_roles, settings.oidc_groups_claim)
    caller = await identities.admit(core.db, claims, role)
    response = RedirectResponse(request.session["next"], 303)
    response.delete_cookie(_FLOW_COOKIE, path=PATH)
    return await begin_session(response, request, core, caller, SESSION_LIFE)


def _provider(core: Core) -> Any:
    from authlib.integrations.starlette_client import OAuth  # slow to import, and most installs never need it

    settings = core.settings
    if not settings.oidc_issuer:
        raise NotFound("Single sign-on is not set up. See OPTIO_OIDC_ISSUER.")
    return OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value().strip(),
        server_metadata_url=f"{settings.oidc_issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": settings.oidc_scopes, "code_challenge_method": "S256"},
    )


@contextmanager
def _explaining() -> Iterator[None]:
    import httpx2
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise Unauthenticated(f"The sign-in did not succeed ({error.error}). Try again.") from None
    except (httpx2.HTTPError, json.JSONDecodeError) as error:
        raise Curable(f"The provider in OPTIO_OIDC_ISSUER gave no usable answer: {error}") from None
