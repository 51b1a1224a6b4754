"""Making a task, and a definition's page."""

from uuid import UUID

from fastapi import Response

from optio.api.triggers import trigger_view
from optio.db.triggers import deliveries
from optio.domain.access import Role
from optio.domain.agents import AgentName, Provider
from optio.services.automation import definitions, templates, triggers
from optio.services.pulls import repos
from optio.services.runs import search
from optio.web.pages import Viewing, page_router

routes = page_router()

_AGENT_FOR_KEY = {
    Provider.ANTHROPIC.key_name: AgentName.CLAUDE_CODE,
    Provider.OPENAI.key_name: AgentName.CODEX,
    Provider.GEMINI.key_name: AgentName.GEMINI,
}


@routes.get("/tasks/new")
async def new_task_page(visit: Viewing, when: str = "now", repo: str | None = None) -> Response:
    core, caller = visit.core, visit.caller
    caller.require(Role.MEMBER, "Making a task")
    added, saved = await repos.listing(core.db, caller), await templates.listing(core.db, caller)
    stored = {secret.name for secret in await core.secrets.listing(core.db, caller, None)}
    usable = [agent for key, agent in _AGENT_FOR_KEY.items() if key in stored]
    return await visit.page(
        "definitions/new.html",
        repos=added,
        templates=[template for template in saved if not template.is_default],
        when=when,
        has_repo=bool(added) and repo != "none",
        agent=usable[0] if usable and AgentName.CLAUDE_CODE not in usable else None,
        default_budget=core.settings.default_budget_usd,
    )


@routes.get("/jobs/{definition_id:uuid}")
async def definition_page(visit: Viewing, definition_id: UUID) -> Response:
    caller = visit.caller
    definition = await definitions.get(visit.db, caller, definition_id)
    runs, has_more = await search.page_of(visit.db, definition, visit.request.query_params.get("cursor"))
    own = await triggers.listing(visit.db, definition)
    fates = {trigger.id: (await deliveries(visit.db, trigger.id))[:5] for trigger in own}
    return await visit.page(
        "definitions/page.html",
        definition=definition,
        runs=runs,
        older=search.cursor_after(runs[-1]) if has_more else None,
        triggers=[trigger_view(caller, definition, trigger) for trigger in own],
        deliveries=fates,
        origin=visit.core.settings.public_url or str(visit.request.base_url).rstrip("/"),
    )
