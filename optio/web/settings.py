"""The Settings pages."""

from fastapi import Response
from fastapi.responses import RedirectResponse

from optio.api.requests import SESSION_COOKIE
from optio.domain.access import Role
from optio.services.accounts import keys, members
from optio.services.automation import templates
from optio.services.pulls import repos
from optio.web.pages import Viewing, page_router

routes = page_router("/settings")


@routes.get("")
async def first_page() -> Response:
    return RedirectResponse("/settings/repos")


@routes.get("/repos")
async def repos_page(visit: Viewing) -> Response:
    added = await repos.listing(visit.db, visit.caller)
    return await visit.page("settings/repos.html", repos=added)


@routes.get("/secrets")
async def secrets_page(visit: Viewing) -> Response:
    visit.caller.require(Role.MEMBER, "Seeing the secrets' names")
    stored = await visit.core.secrets.listing(visit.db, visit.caller, None)
    added = await repos.listing(visit.db, visit.caller)
    return await visit.page("settings/secrets.html", secrets=stored, repos=added)


@routes.get("/templates")
async def templates_page(visit: Viewing) -> Response:
    saved = await templates.listing(visit.db, visit.caller)
    wrapper = await templates.effective(visit.db, visit.caller.workspace_id, None)
    return await visit.page("settings/templates.html", templates=saved, wrapper=wrapper)


@routes.get("/keys")
async def keys_page(visit: Viewing) -> Response:
    own = await keys.listing(visit.db, visit.caller)
    in_use = keys.digest(visit.request.cookies.get(SESSION_COOKIE, ""))
    return await visit.page("settings/keys.html", keys=own, in_use=in_use)


@routes.get("/members")
async def members_page(visit: Viewing) -> Response:
    visit.caller.require(Role.ADMIN, "Seeing the members")
    people = await members.listing(visit.db, visit.caller)
    roles = [role for role in Role if visit.caller.role.covers(role)]
    return await visit.page("settings/members.html", members=people, roles=roles)
