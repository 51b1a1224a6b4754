"""Who is calling, and what their role lets them do."""

from dataclasses import dataclass
from enum import StrEnum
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


@dataclass(frozen=True)
class Caller:
    user_id: UUID
    workspace_id: UUID
    role: Role

    def require(self, role: Role, action: str = "This") -> None:
        if not self.role.covers(role):
            raise Forbidden(f"{action} needs the {role} role, and yours is {self.role}.")
