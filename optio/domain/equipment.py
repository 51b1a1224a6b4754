"""What a repo or a definition gives its agents."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from optio.domain.agents import (
    AgentChoice,
    AgentName,
    AgentSettings,
    Recipe,
    require_command,
    with_agent_settings,
)
from optio.domain.building import Build
from optio.domain.errors import Invalid
from optio.domain.mcp import McpServers, require_stdio_secrets
from optio.domain.sandboxes import SandboxSpec
from optio.domain.secrets import AgentSecrets
from optio.domain.values import MaxTurns, ModelName, Record, ShellScript, narrowed

UNSUPPORTED: dict[str, Any] = {
    "offPeakOnly": False,
    "dockerInDocker": False,
    "secretProxy": False,
    "customDockerfile": None,
    "opencodeBaseUrl": None,
}
"""Settings that clients of the original Optio send and we do not act on, each with its value when off."""


class Supported(Record):
    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, given: Any) -> Any:
        for name, off in UNSUPPORTED.items() if isinstance(given, dict) else ():
            if given.get(name) and given[name] != off:
                raise Invalid(f"Optio does not support {name}. Leave it out.")
        return given


class Grants(Supported):
    """Only an admin may set these, or change a definition that has them."""

    secrets: AgentSecrets = Field(default_factory=list)
    """The secrets that agents get, as environment variables."""
    mcp_servers: McpServers = Field(default_factory=dict)

    @model_validator(mode="after")
    def _stdio_secrets_are_granted(self) -> Self:
        require_stdio_secrets(self.mcp_servers, self.secrets)
        return self

    @property
    def has_grants(self) -> bool:
        return bool(self.secrets or self.mcp_servers)


class Equipment(Grants, SandboxSpec, Build, AgentSettings):
    """The settings of whatever owns sandboxes: a repo, or a standalone task."""

    max_pod_instances: int = Field(1, ge=1, le=20)
    max_agents_per_pod: int = Field(2, ge=1, le=50)
    stall_threshold_ms: PositiveInt | None = None
    command: ShellScript | None = None
    """For agent type `command`: the shell line. It is never templated."""

    @property
    def places(self) -> int:
        return self.max_pod_instances * self.max_agents_per_pod

    @property
    def sandbox(self) -> SandboxSpec:
        return narrowed(self, SandboxSpec)


class Repoless(Equipment):
    """The settings of an agent that works in an empty folder: a standalone task's, or a named agent's."""

    agent_type: AgentChoice = AgentName.CLAUDE_CODE
    model: ModelName | None = None
    max_turns: MaxTurns | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        require_command(self.agent_type, self.command)
        return self

    @property
    def recipe(self) -> Recipe:
        shared = Recipe.model_fields.keys() & type(self).model_fields.keys()
        recipe = Recipe(**{name: getattr(self, name) for name in shared}, build=self.build)
        return with_agent_settings(recipe, self)
