"""What a caller may do with data, apps and agents, given the workspace's groups."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from optio.domain.access import EVERY_AGENT, Caller, Level, Role
from optio.domain.errors import Forbidden


@dataclass(frozen=True)
class Circle:
    """A group, as one caller stands to it."""

    includes_caller: bool
    level: Level | None
    agent_ids: Collection[UUID]
    app_ids: Collection[UUID]


@dataclass(frozen=True)
class Rights:
    caller: Caller
    groups: Sequence[Circle] = ()

    @property
    def level(self) -> Level:
        caller = self.caller
        if caller.agent_level:
            return caller.agent_level
        if not caller.is_active:
            return Level.NONE
        if caller.role is not Role.MEMBER:
            return Level.SCHEMA if caller.is_manager else Level.READ
        given = [group.level for group in self.groups if group.includes_caller and group.level]
        return max(given, key=list(Level).index, default=Level.WRITE)

    def require(self, level: Level, action: str) -> None:
        if level is not Level.READ:
            self._refuse_viewers()
        if not self.level.covers(level):
            raise Forbidden(f"{action} requires {level} access (you have {self.level})")

    def require_running_apps(self) -> None:
        self._refuse_viewers()
        self.require(Level.READ, "open an app")

    def _refuse_viewers(self) -> None:
        if self.caller.role is Role.VIEWER and self.caller.is_active:
            raise Forbidden("Viewer access is read-only")

    def reaches_app(self, app_id: UUID) -> bool:
        holders = [group for group in self.groups if app_id in group.app_ids]
        return self.caller.is_agent or self._is_let_in(holders)

    def require_app(self, app_id: UUID) -> None:
        if not self.reaches_app(app_id):
            raise Forbidden("You don't have access to this app. Ask a company admin.")

    def require_assigning(self, agent_id: UUID, name: str, *, is_protected: bool) -> None:
        holders, grant = [group for group in self.groups if agent_id in group.agent_ids], self.caller.assign
        is_covered = self._is_let_in(holders) if grant == EVERY_AGENT else agent_id in (grant or ())
        if (is_protected or holders) and not is_covered:
            raise Forbidden(f"You can't assign work to {name}.")

    def _is_let_in(self, holders: Sequence[Circle]) -> bool:
        return not holders or self.caller.is_manager or any(group.includes_caller for group in holders)
