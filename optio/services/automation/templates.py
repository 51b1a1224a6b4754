"""Stored prompt templates: named ones for blueprints, and the defaults."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any
from uuid import UUID

from psycopg import IntegrityError
from pydantic import Field
from sqlalchemy import Select, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.db.database import Queries, Transaction
from optio.db.tables import Definition, PromptTemplate
from optio.domain.access import Caller, Role
from optio.domain.agents import AgentChoice
from optio.domain.definitions import Blueprint
from optio.domain.errors import Conflict, Invalid, NotFound
from optio.domain.params import ParamsSchema
from optio.domain.prompts import WRAPPER
from optio.domain.repos import RepoSettings, TaskOptions, merges_automatically
from optio.domain.templates import Template
from optio.domain.values import AnyCase, Name, Record, patched
from optio.services.pulls import repos


class TemplateKind(StrEnum):
    PROMPT = "prompt"
    REVIEW = "review"
    JOB = "job"
    TASK = "task"


DEFAULT_NAMES = {TemplateKind.PROMPT: "default", TemplateKind.REVIEW: "review-default"}


class TemplateSettings(Record):
    name: Name
    template: Template
    kind: Annotated[TemplateKind, AnyCase] = TemplateKind.PROMPT
    description: Annotated[str, Field(max_length=10_000)] | None = None
    params_schema: ParamsSchema | None = None
    default_agent_type: AgentChoice | None = None


class Effective(Record):
    id: str
    """The repo's, the default template's, or `builtin`."""
    template: str
    auto_merge: bool
    cautious_mode: bool


async def listing(db: Queries, caller: Caller, kind: TemplateKind | None = None) -> list[PromptTemplate]:
    own = _of_workspace(caller.workspace_id).order_by(PromptTemplate.name)
    return await db.all(own.where(PromptTemplate.kind == kind) if kind else own)


async def get(db: Queries, caller: Caller, template_id: UUID, *, lock: bool = False) -> PromptTemplate:
    one = _of_workspace(caller.workspace_id).where(PromptTemplate.id == template_id)
    if not (template := await db.first(one.with_for_update() if lock else one)):
        raise NotFound("There is no template with that id.")
    return template


async def of_blueprint(
    tx: Transaction, workspace_id: UUID, blueprint: Blueprint, *, lock: bool = False
) -> PromptTemplate | None:
    """The lock keeps it from being changed or deleted while the blueprint is saved."""
    if not blueprint.prompt_template_id:
        return None
    one = _of_workspace(workspace_id).where(PromptTemplate.id == blueprint.prompt_template_id)
    if not (template := await tx.first(one.with_for_update(read=True) if lock else one)):
        raise Invalid("promptTemplateId names no template.")
    return template


async def effective(db: Queries, workspace_id: UUID, repo_url: str | None) -> Effective:
    """The wrapper of a repo task's prompt: the repo's own, else the default, else the built-in."""
    repo = await repos.find(db, workspace_id, repo_url) if repo_url else None
    settings = repo.settings if repo else RepoSettings()
    is_default = PromptTemplate.name == DEFAULT_NAMES[TemplateKind.PROMPT]
    if repo and settings.prompt_template_override:
        source, template = str(repo.id), settings.prompt_template_override
    elif default := await db.first(_of_workspace(workspace_id).where(is_default)):
        source, template = str(default.id), default.template
    else:
        source, template = "builtin", WRAPPER
    return Effective(
        id=source,
        template=template,
        auto_merge=merges_automatically(settings, TaskOptions()),
        cautious_mode=settings.cautious_mode,
    )


async def set_default(tx: Transaction, caller: Caller, kind: TemplateKind, template: str) -> None:
    caller.require(Role.ADMIN, "A default template")
    row = insert(PromptTemplate).values(
        workspace_id=caller.workspace_id,
        name=DEFAULT_NAMES[kind],
        kind=kind,
        template=template,
        is_default=True,
    )
    changes = {"template": template, "updated_at": func.now()}
    await tx.execute(row.on_conflict_do_update(index_elements=["workspace_id", "name"], set_=changes))


async def create(db: Queries, caller: Caller, settings: TemplateSettings) -> PromptTemplate:
    _refuse_default_name(settings)
    new = insert(PromptTemplate).values(workspace_id=caller.workspace_id, **vars(settings))
    if not (created := await db.first(new.on_conflict_do_nothing().returning(PromptTemplate))):
        raise _name_in_use(settings)
    return created


async def change(
    tx: Transaction, caller: Caller, template: PromptTemplate, patch: Mapping[str, Any]
) -> PromptTemplate:
    """Like `replace` and `remove`, it takes a template that the transaction has locked."""
    return await replace(tx, caller, template, patched(TemplateSettings.model_validate(template), patch))


async def replace(
    tx: Transaction, caller: Caller, template: PromptTemplate, settings: TemplateSettings
) -> PromptTemplate:
    _require_editor(caller, template, await _users(tx, template))
    if not template.is_default:
        _refuse_default_name(settings)
    elif (settings.name, settings.kind) != (template.name, template.kind):
        raise Invalid("A default template's name and kind cannot be changed.")
    changed = update(PromptTemplate).where(PromptTemplate.id == template.id).values(vars(settings))
    try:
        return await tx.one(changed.returning(PromptTemplate))
    except IntegrityError:
        raise _name_in_use(settings) from None


async def remove(tx: Transaction, caller: Caller, template: PromptTemplate) -> None:
    _require_editor(caller, template, users := await _users(tx, template))
    if users:
        raise Conflict(f"The blueprint {users[0].name!r} uses this template. Give it another first.")
    await tx.execute(delete(PromptTemplate).where(PromptTemplate.id == template.id))


def _of_workspace(workspace_id: UUID) -> Select[PromptTemplate]:
    return select(PromptTemplate).where(PromptTemplate.workspace_id == workspace_id)


async def _users(tx: Transaction, template: PromptTemplate) -> list[Definition]:
    names_it = func.jsonb_extract_path_text(Definition.settings, "promptTemplateId") == str(template.id)
    return await tx.all(select(Definition).where(Definition.workspace_id == template.workspace_id, names_it))


def _require_editor(caller: Caller, template: PromptTemplate, users: list[Definition]) -> None:
    if template.is_default:
        caller.require(Role.ADMIN, "A default template")
    if any(definition.settings.has_grants for definition in users):
        caller.require(Role.ADMIN, "The template of a task with secrets or MCP servers")


def _refuse_default_name(settings: TemplateSettings) -> None:
    if settings.name in DEFAULT_NAMES.values():
        raise Invalid(f"The name {settings.name!r} is kept for a default template. Choose another.")


def _name_in_use(settings: TemplateSettings) -> Invalid:
    return Invalid(f"There is already a template with the name {settings.name!r}.")
