"""The Tasks page and its tabs."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query, Response
from fastapi.responses import RedirectResponse
from pydantic import model_validator

from optio.api.issues import OfRepo
from optio.domain.agents import Provider
from optio.domain.definitions import DefinitionType
from optio.domain.runs import Kind, State
from optio.services.automation import definitions
from optio.services.pulls import browsing, by_hand, repos
from optio.services.runs import overview, search
from optio.web.pages import SignedIn, Viewing, Visit, page_router

routes = page_router()

_NEEDY_ON_TOP = 20


class Listing(search.Filters):
    tab: Literal["repo", "standalone", "issues", "pulls", "apps"] = "repo"
    cursor: str | None = None
    repo_id: UUID | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    @property
    def is_narrowed(self) -> bool:
        return bool(self.model_dump(exclude_defaults=True, exclude={"tab", "cursor", "limit"}))


@routes.get("/")
async def home(visit: SignedIn) -> Response:
    return RedirectResponse("/apps" if visit.caller.apps_only else "/tasks")


@routes.get("/tasks")
async def tasks_page(visit: Viewing, listing: Annotated[Listing, Query()]) -> Response:
    match listing.tab:
        case "repo":
            return await _runs_tab(visit, listing, Kind.REPO_TASK)
        case "apps":
            return await _runs_tab(visit, listing, Kind.APP_TASK)
        case "standalone":
            return await standalone_tab(visit)
        case _:
            return await _tab(visit, "tasks/host.html", listing.tab, repo_id=listing.repo_id)


@routes.get("/tasks/issues")
async def issues(visit: Viewing, repo_id: OfRepo = None) -> Response:
    return visit.part("tasks/issues.html", found=await browsing.issues(visit.core, visit.caller, repo_id))


@routes.get("/tasks/pulls")
async def pulls(visit: Viewing, repo_id: OfRepo = None) -> Response:
    found = await browsing.pulls(visit.core, visit.caller, repo_id)
    tasks = await overview.tasks_by_open_pull(visit.db, visit.caller)
    return visit.part("tasks/pulls.html", found=found, tasks=tasks)


@routes.get("/tasks/pulls/status")
async def pull_status(visit: Viewing, url: str, repo_id: Annotated[UUID, Query(alias="repoId")]) -> Response:
    method = (await repos.get(visit.db, visit.caller, repo_id)).settings.merge_method
    standing = await by_hand.status(visit.core, visit.caller, url)
    return visit.part("tasks/pull_status.html", pull=standing, url=url, merge_method=method)


@routes.get("/jobs")
async def standalone_tab(visit: Viewing) -> Response:
    return await _tab(
        visit, "tasks/standalone.html", "standalone", **await _definitions(visit, DefinitionType.STANDALONE)
    )


@routes.get("/tasks/scheduled")
async def scheduled_page(visit: Viewing) -> Response:
    return await visit.page(
        "definitions/scheduled.html", **await _definitions(visit, DefinitionType.BLUEPRINT)
    )


async def _definitions(visit: Visit, of_type: DefinitionType) -> dict[str, Any]:
    found = await definitions.listing(visit.db, visit.caller, of_type)
    return {
        "definitions": sorted(found, key=lambda definition: definition.name.casefold()),
        "triggers": await overview.triggers(visit.db, found),
        "recent": await overview.recent_runs(visit.db, found),
    }


async def _tab(visit: Visit, template: str, tab: str, **context: Any) -> Response:
    added = await repos.listing(visit.db, visit.caller)
    has_apps = await overview.has_apps(visit.db, visit.caller)
    return await visit.page(template, tab=tab, repos=added, has_apps=has_apps, **context)


async def _runs_tab(visit: Visit, listing: Listing, kind: Kind) -> Response:
    caller = visit.caller
    needy: list[Any] = []
    found, has_more = await search.find(visit.db, caller, kind, listing, cursor=listing.cursor)
    counts = await overview.unfinished(visit.db, caller, kind)
    if State.NEEDS_ATTENTION in counts and not listing.state and not listing.cursor:
        on_top = listing.model_copy(update={"state": State.NEEDS_ATTENTION, "limit": _NEEDY_ON_TOP})
        needy, _ = await search.find(visit.db, caller, kind, on_top)
    is_new = kind is Kind.REPO_TASK and not found and not listing.is_narrowed and not listing.cursor
    secrets = (
        {row.name for row in await visit.core.secrets.listing(visit.db, caller, None)} if is_new else set()
    )
    shown = {run.id for run in needy}
    return await _tab(
        visit,
        "tasks/welcome.html" if is_new else "tasks/runs.html",
        listing.tab,
        listing=listing,
        needy=needy,
        runs=[run for run in found if run.id not in shown],
        counts=counts,
        older=search.cursor_after(found[-1]) if has_more else None,
        has_model_key=bool(secrets & {provider.key_name for provider in Provider}),
    )
