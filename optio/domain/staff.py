"""A workspace's named agents."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from optio.domain.access import Level
from optio.domain.agents import AgentChoice, AgentName, Recipe, require_command, with_agent_settings
from optio.domain.equipment import Equipment
from optio.domain.errors import Invalid
from optio.domain.mcp import HttpServer
from optio.domain.values import AnyCase, MaxTurns, ModelName, Money, Name, Record

OVER_BUDGET = "The agent is over its budget."
TOOLS_SERVER = "kyoube"
"""The name under which an app task's agent finds the Data and task tools."""


class AgentStatus(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    PENDING_APPROVAL = "pending_approval"
    TERMINATED = "terminated"

    @property
    def is_employed(self) -> bool:
        return self in (AgentStatus.ACTIVE, AgentStatus.PAUSED)


class Terms(Record):
    name: Annotated[Name, Field(max_length=120)]
    status: Annotated[AgentStatus, AnyCase] = AgentStatus.ACTIVE
    level: Annotated[Level, AnyCase] | None = None
    """Null for the workspace's default."""
    protected: bool = False
    budget_usd: Annotated[Money, Field(ge=0, le=1_000_000)] | None = None
    """For all of its tasks together."""
    max_concurrent: int = Field(5, ge=1, le=1000)


class Workings(Equipment):
    """What runs when the agent is given a task."""

    agent_type: AgentChoice = AgentName.CLAUDE_CODE
    model: ModelName | None = None
    max_turns: MaxTurns | None = None
    instructions: Annotated[str, Field(max_length=50_000)] | None = None
    """Standing instructions, which come before each task."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        require_command(self.agent_type, self.command)
        if TOOLS_SERVER in self.mcp_servers:
            raise Invalid(f"The MCP server name {TOOLS_SERVER} is taken by the Data tools. Choose another.")
        return self

    @property
    def recipe(self) -> Recipe:
        shared = Recipe.model_fields.keys() & type(self).model_fields.keys()
        recipe = Recipe(**{name: getattr(self, name) for name in shared}, build=self.build)
        # The gateway answers for this server itself, so the address is never used.
        recipe.mcp_servers = self.mcp_servers | {TOOLS_SERVER: HttpServer(url="http://gateway.invalid")}
        return with_agent_settings(recipe, self)
