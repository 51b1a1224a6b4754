"""What the gateway may do for a turn's token."""

from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

from sqlalchemy import case, func, insert, update

from optio.db import feed, turns
from optio.db.database import Database
from optio.db.tables import Run, Spend, Turn
from optio.domain.errors import Forbidden, Unauthenticated
from optio.domain.runs import Attention
from optio.domain.turns import Outcome, held
from optio.domain.values import dollars
from optio.services.secrets import Reach, Secrets, missing
from optio.services.turns import load_live
from optio.services.vault import Vault

_RECHECK_S = 10


@dataclass(frozen=True)
class Pass:
    turn: Turn
    run: Run


@dataclass(frozen=True)
class Usage:
    model: str
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: Decimal | None


class Passes:
    def __init__(self, db: Database, vault: Vault, secrets: Secrets) -> None:
        self._db, self._vault, self._secrets = db, vault, secrets

    async def admit(self, token: str) -> Pass:
        turn_id = self._vault.turn_of(token)
        if not (found := turn_id and await self._find(turn_id)):
            raise Unauthenticated("This token's turn is over.")
        return found

    async def is_valid(self, token: str) -> bool:
        turn_id = self._vault.turn_of(token)
        return turn_id is not None and await self._find(turn_id) is not None

    async def confirm(self, holder: Pass) -> None:
        await self.admit(self._vault.turn_token(holder.turn.id))

    async def until_revoked(self, holder: Pass) -> None:
        with self._db.feed.listen(feed.about("stop", holder.turn.id)) as listener:
            await listener.wait(1)
            while await self._find(holder.turn.id):
                await listener.wait(_RECHECK_S)

    async def _find(self, turn_id: UUID) -> Pass | None:
        live = await load_live(self._db, turn_id)
        return Pass(*live) if live and not live[0].stopped else None

    async def model_key(self, holder: Pass, name: str) -> str:
        """The key for one more model call, unless the budget is spent."""
        run = holder.run
        if run.budget_usd and run.cost_usd is not None and run.cost_usd >= run.budget_usd:
            message = (
                f"The task has spent its budget of ${dollars(run.budget_usd)}. Resume it with a larger one."
            )
            await self.stop(holder, held(Attention.OVER_BUDGET, message))
            raise Forbidden(message)
        async with self._db.autocommit() as tx:
            return await self._secrets.value(tx, Reach.of(run), name)

    async def secrets(self, holder: Pass, names: Collection[str]) -> dict[str, str]:
        async with self._db.autocommit() as tx:
            found = await self._secrets.values(tx, Reach.of(holder.run), names)
        for name in set(names) - set(found):
            raise missing(name)
        return found

    async def stop(self, holder: Pass, why: Outcome) -> None:
        async with self._db.autocommit() as tx:
            await turns.stop(tx, holder.turn.id, why)

    async def charge(self, holder: Pass, usage: Usage) -> None:
        run = holder.run
        spender = {"workspace_id": run.workspace_id, "repo_url": run.repo_url, "agent_type": run.agent_type}
        totals = (
            update(Run)
            .where(Run.id == run.id)
            .values(
                # One unknown price makes the total unknown.
                cost_usd=case((Run.input_tokens.is_(None), 0), else_=Run.cost_usd) + usage.cost_usd
                if usage.cost_usd is not None
                else None,
                input_tokens=func.coalesce(Run.input_tokens, 0) + usage.input_tokens,
                output_tokens=func.coalesce(Run.output_tokens, 0) + usage.output_tokens,
                model_used=usage.model,
            )
        )
        async with self._db.transaction() as tx:
            await tx.execute(totals)
            await tx.execute(
                insert(Spend), vars(usage) | spender | {"run_id": run.id, "turn_id": holder.turn.id}
            )
