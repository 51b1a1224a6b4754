"""What publishing a version would change: which templates, and which agent each one reaches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from uuid import UUID

from optio.domain.apps.manifest import Template
from optio.domain.errors import Forbidden, Invalid
from optio.domain.staff import AgentStatus


class AppStatus(StrEnum):
    DRAFT = "draft"
    PUBLISHED = "published"
    ARCHIVED = "archived"


@dataclass(frozen=True)
class Candidate:
    id: UUID
    name: str
    status: AgentStatus
    can_write: bool


@dataclass(frozen=True)
class Edition:
    """A version's templates, with the agents that were recorded if it has been published."""

    templates: Mapping[str, Template] = field(default_factory=dict)
    agent_ids: Mapping[str, UUID] = field(default_factory=dict)


@dataclass(frozen=True)
class Assignment:
    key: str
    template: Template
    agent: Candidate | None
    problem: str | None
    """Why there is no agent."""
    added: bool
    changed: bool


@dataclass(frozen=True)
class Changes:
    assignments: Sequence[Assignment]
    removes_templates: bool

    @property
    def needs_confirmation(self) -> bool:
        return any(each.added or each.changed for each in self.assignments)

    def require_approval(self, *, by_agent: bool, confirmed: object) -> None:
        if by_agent and (self.needs_confirmation or self.removes_templates):
            raise Forbidden(
                "this version adds or changes task templates, which need a person to publish; "
                "save the draft and ask a company admin to publish it from the Apps page"
            )
        if self.needs_confirmation and confirmed is not True:
            raise Invalid(
                "this version adds or changes task templates; review which agent each one reaches "
                "and what it is told, then publish with tasksConfirmed: true"
            )

    def agent_ids(self) -> dict[str, UUID]:
        failing = [
            f'task template "{each.key}": agent "{each.template.agent}" {each.problem}'
            for each in self.assignments
            if not each.agent
        ]
        if failing:
            raise Invalid("; ".join(failing))
        return {each.key: each.agent.id for each in self.assignments if each.agent}


def changes_of(target: Edition, current: Edition, agents: Sequence[Candidate]) -> Changes:
    kept = {agent.id: agent for agent in agents if agent.status is not AgentStatus.TERMINATED}
    assignments = []
    for key, template in target.templates.items():
        is_same, reached = template.says_the_same_as(current.templates.get(key)), current.agent_ids.get(key)
        carried = target.agent_ids.get(key) or (reached if is_same else None)
        matches = [kept[carried]] if carried in kept else _named(template.agent, agents)
        usable = [agent for agent in matches if agent.status.is_employed]
        agent = usable[0] if len(usable) == 1 else None
        added = key not in current.templates
        is_redirected = not reached or reached != (carried if carried in kept else agent and agent.id)
        changed = not added and (not is_same or is_redirected)
        assignments.append(
            Assignment(key, template, agent, None if agent else _problem(matches), added, changed)
        )
    return Changes(assignments, bool(current.templates.keys() - target.templates.keys()))


def _named(name: str, agents: Sequence[Candidate]) -> list[Candidate]:
    exact = [agent for agent in agents if agent.name == name]
    return exact or [agent for agent in agents if agent.name.casefold() == name.casefold()]


def _problem(matches: Sequence[Candidate]) -> str:
    if any(agent.status.is_employed for agent in matches):
        return "is ambiguous, because several agents have that name"
    return f"is {matches[0].status.replace('_', ' ')}" if matches else "was not found"
