"""A workspace's named agents."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from optio.domain.access import Level
from optio.domain.agents import Recipe
from optio.domain.equipment import Repoless
from optio.domain.errors import Invalid
from optio.domain.mcp import HttpServer
from optio.domain.values import AnyCase, Money, Name, Record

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


class Workings(Repoless):
    """What runs when the agent is given a task."""

    instructions: Annotated[str, Field(max_length=50_000)] | None = None
    """Standing instructions, which come before each task."""

    @model_validator(mode="after")
    def _leaves_the_tools_their_name(self) -> Self:
        if TOOLS_SERVER in self.mcp_servers:
            raise Invalid(f"The MCP server name {TOOLS_SERVER} is taken by the Data tools. Choose another.")
        return self

    @property
    def recipe(self) -> Recipe:
        recipe = super().recipe
        # The gateway answers for this server itself, so the address is never used.
        recipe.mcp_servers = self.mcp_servers | {TOOLS_SERVER: HttpServer(url="http://gateway.invalid")}
        return recipe
