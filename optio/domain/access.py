"""Who is calling, and what their role lets them do."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, Literal
from uuid import UUID

from optio.domain.errors import Forbidden


class Role(StrEnum):
    """From the least trusted to the most."""

    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"
    OWNER = "owner"

    @classmethod
    def _missing_(cls, value: object) -> "Role | None":
        return cls.MEMBER if value == "operator" else None

    def covers(self, other: "Role") -> bool:
        return _RANK[self] >= _RANK[other]


_RANK = {role: rank for rank, role in enumerate(Role)}


class Level(StrEnum):
    """Access to data and apps. Each includes those before it."""

    NONE = "none"
    READ = "read"
    WRITE = "write"
    SCHEMA = "schema"

    def covers(self, other: "Level") -> bool:
        return list(Level).index(self) >= list(Level).index(other)


class MemberStatus(StrEnum):
    ACTIVE = "active"
    SUSPENDED = "suspended"
    REMOVED = "removed"


EVERY_AGENT: Final = "all"
Grant = Literal["all"] | list[UUID] | None
"""The protected agents to which a person may give work."""


def grant_of(role: Role, is_for_all: bool, agent_ids: list[UUID] | None) -> Grant:
    return None if role is Role.VIEWER else EVERY_AGENT if is_for_all else agent_ids


@dataclass(frozen=True)
class Caller:
    user_id: UUID
    """A person's id, or an agent's."""
    workspace_id: UUID
    role: Role
    is_active: bool = True
    apps_only: bool = False
    assign: Grant = field(default=None, compare=False)
    agent_level: Level | None = None
    """Set for an agent, and only for one."""
    run_id: UUID | None = None
    """The run whose token an agent is using."""
    key_id: UUID | None = None
    """The API key that a person is using."""

    @property
    def is_agent(self) -> bool:
        return self.agent_level is not None

    @property
    def kind(self) -> str:
        return "agent" if self.is_agent else "user"

    @property
    def is_manager(self) -> bool:
        return self.is_active and self.role.covers(Role.ADMIN)

    def require_person(self) -> None:
        if self.is_agent:
            raise Forbidden("An agent's key reaches only data, apps and the agent's own tasks.")
        if not self.is_active:
            raise Forbidden("You are no longer an active member of this workspace. Ask an admin.")

    def require(self, role: Role, action: str = "This") -> None:
        """For everything but data, apps and their tasks, which go by `Rights`."""
        self.require_person()
        if self.apps_only:
            raise Forbidden("Your account is for apps only. Ask an admin.")
        if not self.role.covers(role):
            raise Forbidden(f"{action} needs the {role} role, and yours is {self.role}.")
