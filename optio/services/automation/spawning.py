"""Making runs from a definition. Its templates are rendered here, once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Firing:
    params: Params
    user_id: UUID | None = None
    """Who ran it by hand."""
    trigger_id: UUID | None = None
    repos: Sequence[str] | None = None
    """Of a blueprint's repos, those to run for. By default, all."""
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
    settings = definition.settings
    if not settings.enabled:
        raise Invalid(f"{definition.name} is paused. Resume it first.")
    if isinstance(settings, Standalone):
        return [await _standalone_run(tx, definition, settings, firing)]
    return await _repo_tasks(tx, definition, settings, firing)


async def spawn_for(tx: Transaction, definition: Definition, firing: Firing, target: str) -> Result:
    """For one of `targets`. A refusal is a result, so that it does not stop the others."""
    try:
        [run] = await spawn(tx, definition, replace(firing, repos=[target]))
    except (Invalid, ValidationError) as error:  # both come before anything is written
        reason = explain(error.errors()[0]) if isinstance(error, ValidationError) else str(error)
        return Result(outcome=Fate.FAILED, reason=reason, repo_url=target or None)
    return Result(outcome=Fate.STARTED, run_id=run.id, repo_url=target or None)


def targets(definition: Definition) -> list[str]:
    """A blueprint's repos. A standalone task has one target, with no name."""
    return definition.settings.repos if isinstance(definition.settings, Blueprint) else [""]


async def params_schema(tx: Transaction, definition: Definition) -> Json | None:
    settings = definition.settings
    if settings.params_schema or isinstance(settings, Standalone):
        return settings.params_schema
    named = await templates.of_blueprint(tx, definition.workspace_id, settings)
    return named.params_schema if named else None


async def _standalone_run(tx: Transaction, definition: Definition, task: Standalone, firing: Firing) -> Run:
    params = firing.checked(task.params_schema, task.prompt)
    prompt = firing.prompt(task.prompt, params)
    return await runs.create(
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


async def _repo_tasks(
    tx: Transaction, definition: Definition, blueprint: Blueprint, firing: Firing
) -> list[Run]:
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
    spawned = []
    for repo_url in blueprint.repos if firing.repos is None else firing.repos:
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
        spawned.append(await tasks.submit(tx, definition.workspace_id, firing.user_id, new, move, **origin))
    return spawned


def _origin(definition: Definition, firing: Firing, params: Params) -> dict[str, Any]:
    return {"definition_id": definition.id, "trigger_id": firing.trigger_id, "params": params or None}


def _queued(trigger: str, *texts: Rendered) -> Move:
    missing = ", ".join(dict.fromkeys(name for text in texts for name in text.missing))
    return Move(State.QUEUED, trigger, f"Not supplied, and left as written: {missing}" if missing else None)
