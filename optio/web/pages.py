"""What every page shares: its visitor, its templates and its headers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from optio.api.requests import AnyPerson, Services, StrictRoute
from optio.db.database import Database
from optio.domain.access import Caller, Role
from optio.domain.agents import AgentName
from optio.services.accounts import members
from optio.services.core import Core
from optio.web import assets, wording

Policy = Mapping[str, str]

POLICY: Policy = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": "'self'",
    "img-src": "'self'",
    "connect-src": "'self'",
    "form-action": "'self'",
    "base-uri": "'none'",
    "frame-ancestors": "'none'",
}

templates = Environment(
    loader=PackageLoader("optio.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= wording.FILTERS
templates.globals |= {"static": assets.address, "agent_types": list(AgentName)}


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=StrictRoute, include_in_schema=False)


def render(
    request: Request, template: str, /, *, status: int = 200, policy: Policy | None = None, **context: Any
) -> HTMLResponse:
    """The directives in `policy` take the place of the usual ones."""

    def here(**changes: object) -> str:
        """This page's address with other parameters, and without those that are None."""
        query = {name: value for name, value in {**request.query_params, **changes}.items() if value}
        return f"{request.url.path}?{urlencode(query)}".removesuffix("?")

    directives = {**POLICY, **(policy or {})}
    headers = {
        "Content-Security-Policy": "; ".join(f"{name} {value}" for name, value in directives.items()),
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    page = templates.get_template(template).render(context, request=request, here=here)
    return HTMLResponse(page, status, headers)


@dataclass(frozen=True)
class Visit:
    request: Request
    core: Core
    caller: Caller

    @property
    def db(self) -> Database:
        return self.core.db

    async def page(self, template: str, /, **context: Any) -> HTMLResponse:
        """For a template that extends `layout.html`. It takes `status` and `policy`, as `render` does."""
        me = await members.get(self.db, self.caller, self.caller.user_id)
        return self.part(template, me=me, can_sign_out=not self.core.settings.auth_disabled, **context)

    def part(self, template: str, /, **context: Any) -> HTMLResponse:
        role = self.caller.role
        context |= {"can_act": role.covers(Role.MEMBER), "is_admin": role.covers(Role.ADMIN)}
        return render(self.request, template, caller=self.caller, **context)


async def _signed_in(request: Request, core: Services, caller: AnyPerson) -> Visit:
    return Visit(request, core, caller)


SignedIn = Annotated[Visit, Depends(_signed_in)]
"""Any active member, even one who may use only apps."""


def _needing(role: Role) -> Any:
    async def check(visit: SignedIn) -> Visit:
        visit.caller.require(role)
        return visit

    return Depends(check)


Viewing = Annotated[Visit, _needing(Role.VIEWER)]
Managing = Annotated[Visit, _needing(Role.ADMIN)]
