"""Secrets, encrypted at rest. No caller can read a value back."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import bindparam, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from optio.agent_types import AGENT_TYPES
from optio.db import feed
from optio.db.database import Lock, Queries, Transaction
from optio.db.tables import Run, Secret
from optio.domain.access import Caller
from optio.domain.agents import Recipe
from optio.domain.errors import Incurable
from optio.domain.runs import Kind, State
from optio.domain.secrets import GLOBAL, KEPT_BY_THE_GATEWAY, USER
from optio.services.accounts.vault import Vault

_CANDIDATES = select(Secret).where(
    Secret.workspace_id == bindparam("workspace_id"),
    Secret.name == func.any(bindparam("names")),
    Secret.holder == func.any(bindparam("holders")),
)


@dataclass(frozen=True)
class Reach:
    """Whose secrets apply: the person's own, then the repo's, then the workspace's."""

    workspace_id: UUID
    user_id: UUID | None
    repo_url: str | None

    @classmethod
    def of(cls, run: Run) -> "Reach":
        """An app task borrows nothing from the person who started it."""
        return cls(run.workspace_id, None if run.kind is Kind.APP_TASK else run.created_by, run.repo_url)


async def resolve(db: Queries, reach: Reach, names: Collection[str]) -> dict[str, Secret]:
    if not names:
        return {}
    holders = [str(holder) for holder in (GLOBAL, reach.repo_url, reach.user_id) if holder]
    rows = await db.all(_CANDIDATES, workspace_id=reach.workspace_id, names=list(names), holders=holders)
    return {row.name: row for row in sorted(rows, key=lambda row: holders.index(row.holder))}


async def mark_rejected(tx: Transaction, reach: Reach, name: str, read_at: datetime) -> None:
    """Unless it has been changed since it was read."""
    if (secret := (await resolve(tx, reach, [name])).get(name)) and secret.updated_at < read_at:
        await tx.execute(update(Secret).where(Secret.id == secret.id).values(is_rejected=True))


async def release_held(tx: Transaction, workspace_id: UUID) -> None:
    """Have admission look again at the runs that wait for a secret."""
    await tx.lock(Lock.ADMISSION)
    held = (Run.workspace_id == workspace_id) & (Run.state == State.QUEUED) & Run.held_by.is_not(None)
    await tx.execute(update(Run).where(held).values(held_by=None))
    tx.hint(feed.QUEUE, feed.SANDBOXES)


def missing(name: str) -> Incurable:
    return Incurable(f"The secret {name} is not set. Store it with `optio secret set {name}`, then retry.")


class Secrets:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    async def store(self, tx: Transaction, caller: Caller, name: str, scope: str, value: str) -> None:
        holder = _holder(caller, scope)
        sealed = self._vault.seal(value, caller.workspace_id, holder, name)
        await tx.execute(
            insert(Secret)
            .values(workspace_id=caller.workspace_id, name=name, holder=holder, scope=scope, sealed=sealed)
            .values(user_id=caller.user_id if scope == USER else None)
            .on_conflict_do_update(
                index_elements=["workspace_id", "name", "holder"],
                set_={"sealed": sealed, "is_rejected": False, "updated_at": func.clock_timestamp()},
            )
        )
        await release_held(tx, caller.workspace_id)

    async def remove(self, tx: Transaction, caller: Caller, name: str, scope: str) -> None:
        held = (Secret.workspace_id == caller.workspace_id) & (Secret.holder == _holder(caller, scope))
        await tx.execute(delete(Secret).where(held, Secret.name == name))
        await release_held(tx, caller.workspace_id)

    async def listing(self, db: Queries, caller: Caller, scope: str | None) -> list[Secret]:
        visible = select(Secret).where(
            Secret.workspace_id == caller.workspace_id,
            (Secret.scope != USER) | (Secret.user_id == caller.user_id),
        )
        return await db.all(
            (visible.where(Secret.scope == scope) if scope else visible).order_by(Secret.name)
        )

    async def values(self, db: Queries, reach: Reach, names: Collection[str]) -> dict[str, str]:
        """Of those that are set."""
        return {name: self.open(row) for name, row in (await resolve(db, reach, names)).items()}

    async def for_turn(self, db: Queries, reach: Reach, recipe: Recipe) -> dict[str, str]:
        """Those that the agent gets, and those that it must never get, to redact should it come by one."""
        found = await self.values(db, reach, [*recipe.named_secrets, *KEPT_BY_THE_GATEWAY])
        credential = AGENT_TYPES[recipe.agent_type].credential(recipe, found)
        for name in (*recipe.named_secrets, credential and credential.name):
            if name and name not in found:
                raise missing(name)
        return found

    def open(self, secret: Secret) -> str:
        return self._vault.open(secret.sealed, secret.workspace_id, secret.holder, secret.name)


def _holder(caller: Caller, scope: str) -> str:
    return str(caller.user_id) if scope == USER else scope
