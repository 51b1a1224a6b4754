"""Prompt templates."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Body, Query
from pydantic import Field

from optio.api.requests import Admin, Member, Services, Viewer, router
from optio.api.views import Ok
from optio.domain.encoding import Json
from optio.domain.errors import Invalid, NotFound
from optio.domain.params import Params, checked_params
from optio.domain.prompts import WRAPPER
from optio.domain.templates import Template, render
from optio.domain.values import Instant, Record, RepoUrl
from optio.services.automation import templates
from optio.services.automation.templates import TemplateKind, TemplateSettings
from optio.services.pulls import repos, reviews

routes = router("/api/prompt-templates", "Templates")


class TemplateView(TemplateSettings):
    id: UUID
    workspace_id: UUID
    is_default: bool
    repo_url: None = None
    auto_merge: Literal[False] = False
    created_at: Instant
    updated_at: Instant


class OneTemplate(Record):
    template: TemplateView


class Templates(Record):
    templates: list[TemplateView]


class Text(Record):
    template: str


class NewDefault(Record):
    template: Template
    repo_url: RepoUrl | None = None
    """Sets that repo's `promptTemplateOverride`, and not the default."""
    is_review: bool = False
    auto_merge: bool = False
    """Refused when true. Merging is a setting of a repo or a task."""


class PreviewRequest(Record):
    params: Params = Field(default_factory=dict)


class Preview(Record):
    rendered: str
    missing: list[str]
    """Names that were not supplied. Their tags stay as written."""

    @classmethod
    def of(cls, template: str, params: Params, schema: Json | None) -> "Preview":
        rendered = render(template, checked_params(params, schema and schema | {"required": []}))
        return cls(rendered=rendered.text, missing=rendered.missing)


def _refuse_auto_merge(wanted: object) -> None:
    if wanted:
        raise Invalid("Optio does not support autoMerge on a template. Set it on the repo or the task.")


@routes.get("")
async def listing(core: Services, caller: Viewer, kind: TemplateKind | None = None) -> Templates:
    return Templates(templates=await templates.listing(core.db, caller, kind))


@routes.post("", status_code=201)
async def set_default(core: Services, caller: Admin, new: NewDefault) -> Ok:
    """Sets the review default, or else one repo's wrapper, or else the default wrapper."""
    _refuse_auto_merge(new.auto_merge)
    if new.is_review and new.repo_url:
        raise Invalid("Give isReview or repoUrl, not both: the review default serves every repo.")
    async with core.db.transaction() as tx:
        if not new.repo_url:
            kind = TemplateKind.REVIEW if new.is_review else TemplateKind.PROMPT
            await templates.set_default(tx, caller, kind, new.template)
        elif repo := await repos.find(tx, caller.workspace_id, new.repo_url):
            await repos.change(tx, caller, repo.id, {"promptTemplateOverride": new.template})
        else:
            raise NotFound(f"{new.repo_url} has not been added. Add the repo first.")
    return Ok()


@routes.get("/effective")
async def effective(
    core: Services, caller: Viewer, repo_url: Annotated[RepoUrl | None, Query(alias="repoUrl")] = None
) -> templates.Effective:
    """The wrapper that a task on that repo would get."""
    return await templates.effective(core.db, caller.workspace_id, repo_url)


@routes.get("/review-default")
async def review_default(core: Services, caller: Viewer) -> Text:
    return Text(template=await reviews.default_template(core.db, caller.workspace_id))


@routes.get("/builtin-default")
async def builtin_default(_: Viewer) -> Text:
    return Text(template=WRAPPER)


@routes.post("/named", status_code=201)
async def create(core: Services, caller: Member, new: TemplateSettings) -> OneTemplate:
    return OneTemplate(template=await templates.create(core.db, caller, new))


@routes.patch("/{template_id}")
async def change(
    core: Services, caller: Member, template_id: UUID, patch: Annotated[dict[str, Any], Body()]
) -> OneTemplate:
    _refuse_auto_merge(patch.get("autoMerge"))
    async with core.db.transaction() as tx:
        template = await templates.get(tx, caller, template_id, lock=True)
        return OneTemplate(template=await templates.change(tx, caller, template, patch))


@routes.delete("/{template_id}", status_code=204)
async def remove(core: Services, caller: Member, template_id: UUID) -> None:
    """Refused while a blueprint uses it."""
    async with core.db.transaction() as tx:
        await templates.remove(tx, caller, await templates.get(tx, caller, template_id, lock=True))


@routes.post("/{template_id}/preview")
async def preview(
    core: Services, caller: Viewer, template_id: UUID, request: PreviewRequest | None = None
) -> Preview:
    """With the defaults of its `paramsSchema`. A required name may be left out, and is listed as missing."""
    template = await templates.get(core.db, caller, template_id)
    return Preview.of(template.template, request.params if request else {}, template.params_schema)
