"""Making runs from a definition. Its templates are rendered here, once."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from optio.db import runs
from optio.db.database import Transaction
from optio.db.tables import Definition, Run
from optio.domain.addresses import GitPlatform
from optio.domain.definitions import Blueprint, Standalone
from optio.domain.encoding import Json
from optio.domain.errors import Invalid
from optio.domain.issues import Issue, render_for_ticket
from optio.domain.params import Params, checked_params, refuse_undeclared
from optio.domain.repos import TaskOptions
from optio.domain.runs import Kind, Move, State
from optio.domain.templates import Rendered, render
from optio.domain.text import first_line
from optio.domain.triggers import Fate, Result
from optio.domain.values import explain
from optio.services.automation import templates
from optio.services.runs import tasks

Maker = Callable[[str], Awaitable[Run]]
"""Makes a firing's run for one of `targets`."""


@dataclass(frozen=True)
class Firing:
    params: Params
    user_id: UUID | None = None
    """Who ran it by hand."""
    trigger_id: UUID | None = None
    ticket: tuple[GitPlatform, Issue] | None = None

    def checked(self, schema: Json | None, *templates: str) -> Params:
        if not self.trigger_id:  # a trigger supplies more than it is asked for
            refuse_undeclared(self.params, schema, *templates)
        return checked_params(self.params, schema)

    def prompt(self, template: str, params: Params) -> Rendered:
        return render_for_ticket(template, params) if self.ticket else render(template, params)

    @property
    def ticket_fields(self) -> dict[str, Any]:
        if not self.ticket:
            return {}
        source, issue = self.ticket
        return {"ticket_source": source.value, "ticket_external_id": str(issue.number)}


async def spawn(tx: Transaction, definition: Definition, firing: Firing) -> list[Run]:
    make = await _maker(tx, definition, firing)
    return [await make(target) for target in targets(definition)]


async def spawn_for(
    tx: Transaction, definition: Definition, firing: Firing, chosen: Sequence[str]
) -> list[Result]:
    """For each of these `targets`. A refusal is a result, so that it does not stop the others."""
    try:
        make = await _maker(tx, definition, firing)
    except Invalid as error:
        return [_refused(target, error) for target in chosen]
    return [await _result(make, target) for target in chosen]


async def _result(make: Maker, target: str) -> Result:
    try:
        run = await make(target)
    except (Invalid, ValidationError) as error:  # both come before anything is written
        return _refused(target, error)
    return Result(outcome=Fate.STARTED, run_id=run.id, repo_url=target or None)


def _refused(target: str, error: Invalid | ValidationError) -> Result:
    reason = explain(error.errors()[0]) if isinstance(error, ValidationError) else str(error)
    return Result(outcome=Fate.FAILED, reason=reason, repo_url=target or None)


def targets(definition: Definition) -> list[str]:
    """A blueprint's repos. A standalone task has one target, with no name."""
    return definition.settings.repos if isinstance(definition.settings, Blueprint) else [""]


async def params_schema(tx: Transaction, definition: Definition) -> Json | None:
    settings = definition.settings
    if settings.params_schema or isinstance(settings, Standalone):
        return settings.params_schema
    named = await templates.of_blueprint(tx, definition.workspace_id, settings)
    return named.params_schema if named else None


async def _maker(tx: Transaction, definition: Definition, firing: Firing) -> Maker:
    """Checks the parameters and renders the templates, once for all targets."""
    settings = definition.settings
    if not settings.enabled:
        raise Invalid(f"{definition.name} is paused. Resume it first.")
    if isinstance(settings, Standalone):
        return _standalone_maker(tx, definition, settings, firing)
    return await _repo_task_maker(tx, definition, settings, firing)


def _standalone_maker(tx: Transaction, definition: Definition, task: Standalone, firing: Firing) -> Maker:
    params = firing.checked(task.params_schema, task.prompt)
    prompt = firing.prompt(task.prompt, params)
    return lambda _: runs.create(
        tx,
        _queued("task_submitted", prompt),
        workspace_id=definition.workspace_id,
        created_by=firing.user_id,
        kind=Kind.STANDALONE_RUN,
        lane=definition.lane,
        title=task.name,
        prompt=prompt.text,
        agent_type=task.agent_type,
        options=TaskOptions(),
        priority=100,
        max_retries=task.max_retries,
        budget_usd=task.budget_usd,
        **firing.ticket_fields,
        **_origin(definition, firing, params),
    )


async def _repo_task_maker(
    tx: Transaction, definition: Definition, blueprint: Blueprint, firing: Firing
) -> Maker:
    named = await templates.of_blueprint(tx, definition.workspace_id, blueprint)
    template = named.template if named else blueprint.prompt
    params = firing.checked(await params_schema(tx, definition), blueprint.title, template)
    title, prompt = render(blueprint.title, params), firing.prompt(template, params)
    if not prompt.text.strip():
        raise Invalid("With these parameters the prompt is empty.")
    metadata: dict[str, Any] = {"taskConfigId": str(definition.id), "taskConfigName": definition.name}
    metadata |= {"triggerId": str(firing.trigger_id)} if firing.trigger_id else {}
    metadata |= {"triggerParams": params} if params else {}
    metadata |= {"ticketUrl": firing.ticket[1].url} if firing.ticket else {}

    async def make(repo_url: str) -> Run:
        new = tasks.NewRepoTask(
            **vars(blueprint.options),
            repo_url=repo_url,
            title=first_line(title.text, 500) or definition.name,
            prompt=prompt.text,
            repo_branch=blueprint.repo_branch,
            agent_type=blueprint.agent_type or (named.default_agent_type if named else None),
            priority=blueprint.priority,
            max_retries=blueprint.max_retries,
            budget_usd=blueprint.budget_usd,
            metadata=metadata,
            **firing.ticket_fields,
        )
        move, origin = _queued("task_config", title, prompt), _origin(definition, firing, params)
        return await tasks.submit(tx, definition.workspace_id, firing.user_id, new, move, **origin)

    return make


def _origin(definition: Definition, firing: Firing, params: Params) -> dict[str, Any]:
    return {"definition_id": definition.id, "trigger_id": firing.trigger_id, "params": params or None}


def _queued(trigger: str, *texts: Rendered) -> Move:
    missing = ", ".join(dict.fromkeys(name for text in texts for name in text.missing))
    return Move(State.QUEUED, trigger, f"Not supplied, and left as written: {missing}" if missing else None)
