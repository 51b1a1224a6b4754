"""Who is calling, and what their role lets them do."""

import secrets
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, Literal, Self
from uuid import UUID

from optio.domain.errors import Forbidden


class _Ranked(StrEnum):
    """Each includes those before it."""

    def covers(self, other: Self) -> bool:
        order = list(type(self))
        return order.index(self) >= order.index(other)


class Role(_Ranked):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"
    OWNER = "owner"

    @classmethod
    def _missing_(cls, value: object) -> "Role | None":
        return cls.MEMBER if value == "operator" else None


class Level(_Ranked):
    """Access to data and apps."""

    NONE = "none"
    READ = "read"
    WRITE = "write"
    SCHEMA = "schema"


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


def new_token() -> str:
    return f"optio_pat_{secrets.token_hex(32)}"
