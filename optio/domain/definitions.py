"""Definitions: tasks that are written once and spawn runs."""

from collections.abc import Mapping
from enum import StrEnum
from math import ceil
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from optio.domain.agents import AgentChoice, AgentName
from optio.domain.equipment import Grants, Repoless
from optio.domain.errors import Invalid
from optio.domain.params import ParamsSchema
from optio.domain.repos import TaskOptions
from optio.domain.sandboxes import SandboxSpec
from optio.domain.templates import Template
from optio.domain.values import Branch, Budget, Name, Priority, Record, RepoUrl, Retries

_OTHER_NAMES = {"promptTemplate": "prompt", "agentRuntime": "agentType"}


class DefinitionType(StrEnum):
    BLUEPRINT = "repo-blueprint"
    STANDALONE = "standalone"


def canonical(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The original Optio's names for a field become ours, and win over them."""
    renamed = {ours: fields[theirs] for theirs, ours in _OTHER_NAMES.items() if theirs in fields}
    return {name: value for name, value in fields.items() if name not in _OTHER_NAMES} | renamed


class _Shared(Record):
    name: Name
    """Unique among the workspace's definitions of its type. By default, the title."""
    description: Annotated[str, Field(max_length=10_000)] | None = None
    prompt: Template
    params_schema: ParamsSchema | None = None
    budget_usd: Budget | None = None
    """For each run."""
    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _fill_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        either = given.get("name", given.get("title"))
        return canonical(given if either is None else {"name": either, "title": either} | given)


class Blueprint(_Shared, TaskOptions, Grants):
    type: Literal[DefinitionType.BLUEPRINT]
    title: Annotated[Template, Field(max_length=500)]
    prompt_template_id: UUID | None = None
    """A named template, which takes the place of the prompt."""
    repo_url: RepoUrl | None = None
    repo_urls: Annotated[list[RepoUrl], Field(max_length=500)] = Field(default_factory=list)
    """Each firing makes one task for each of these."""
    repo_branch: Branch | None = None
    agent_type: AgentChoice | None = None
    priority: Priority = 100
    max_retries: Retries = 3

    @model_validator(mode="after")
    def _has_a_repo(self) -> Self:
        if not self.repos:
            raise Invalid("A blueprint needs repoUrl or repoUrls.")
        return self

    @property
    def repos(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.repo_url, *self.repo_urls])))


class Standalone(_Shared, Repoless):
    type: Literal[DefinitionType.STANDALONE]
    max_concurrent: int = Field(2, ge=1, le=1000)
    max_retries: Retries = 1
    repeatable: bool = False
    """Running it twice does no harm, so Optio may rerun a turn that has called a tool."""
    warm_pool_size: int = Field(0, ge=0, le=20)
    """Sandboxes that are kept ready even with no work."""
    environment_spec: SandboxSpec | None = None
    """Another place for the image and resources."""

    @model_validator(mode="before")
    @classmethod
    def _command_is_its_own_agent(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() & {"agentType", "agent_type", "agentRuntime"}:
            return given
        return given | {"agentType": AgentName.COMMAND} if given.get("command") else given

    @property
    def slots(self) -> int:
        return self.max_concurrent

    @property
    def agents_per_sandbox(self) -> int:
        """`maxConcurrent` is always honoured, by fuller sandboxes if need be."""
        sandboxes = max(self.max_pod_instances, self.warm_pool_size)
        return max(self.max_agents_per_pod, ceil(self.max_concurrent / sandboxes))

    @property
    def sandbox(self) -> SandboxSpec:
        nested = self.environment_spec.model_dump(exclude_defaults=True) if self.environment_spec else {}
        return SandboxSpec.model_validate(nested | super().sandbox.model_dump(exclude_defaults=True))


DefinitionSettings = Blueprint | Standalone
SETTINGS_OF: dict[DefinitionType, type[DefinitionSettings]] = {
    DefinitionType.BLUEPRINT: Blueprint,
    DefinitionType.STANDALONE: Standalone,
}
