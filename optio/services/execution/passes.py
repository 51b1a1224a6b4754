"""What the gateway may do for a turn's token. A database outage is waited out."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TypeVar, cast
from uuid import UUID

from sqlalchemy import bindparam, select

from optio.db import feed, runs, turns
from optio.db.database import Database, Unavailable
from optio.db.tables import OpenCall, Run, Sandbox, Turn
from optio.domain.errors import Forbidden, Unauthenticated
from optio.domain.runs import Kind
from optio.domain.sandboxes import SandboxSpec
from optio.domain.text import Redactor
from optio.domain.turns import Outcome
from optio.domain.usage import Usage
from optio.services.accounts.secrets import Reach, Secrets, missing
from optio.services.accounts.vault import Vault
from optio.services.execution.desk import Desks
from optio.services.money import budgets, ledger, open_calls

T = TypeVar("T")

_RECHECK_S = 10
_OUTAGE_PAUSE_S = 0.25

# One statement, without the columns that may be large, because every model call waits for it.
_OF_TURN = [column for column in Turn.__table__.c if column.key != "report"]
_OF_RUN = [column for column in Run.__table__.c if column.key not in ("prompt", "feedback")]
_LIVE = select(*_OF_TURN, *_OF_RUN, budgets.SPENT_BY_RUN).where(
    Turn.id == bindparam("id"), Run.id == Turn.run_id, turns.IS_LIVE, Turn.stopped.is_(None)
)


@dataclass(frozen=True)
class Pass:
    turn: Turn
    """Without its report."""
    run: Run
    """Without its prompt and feedback."""
    spent_budget: str | None
    """The subject of a monthly budget that has nothing left."""

    @property
    def may_be_overspent(self) -> bool:
        """Spares most calls a second query."""
        is_at_limit = (self.run.cost_usd or 0) >= (self.run.budget_usd or 0)
        is_unsure = ledger.has_unknown_price(self.run) or self.run.assessment is not None
        has_named_agent = self.run.kind is Kind.APP_TASK
        return is_at_limit or is_unsure or has_named_agent or self.spent_budget is not None


class Passes:
    def __init__(self, db: Database, vault: Vault, desks: Desks, secrets: Secrets) -> None:
        self._db, self._vault, self._desks, self._secrets = db, vault, desks, secrets

    async def admit(self, token: str) -> Pass:
        turn_id = self._vault.turn_of(token)
        if not (found := turn_id and await self._find(turn_id)):
            raise Unauthenticated("This token's turn is over.")
        return found

    async def sandbox(self, holder: Pass) -> SandboxSpec:
        spec = select(Sandbox.spec).where(Sandbox.id == holder.turn.sandbox_id)
        if not (found := await _patiently(lambda: self._db.value(spec))):
            raise Unauthenticated("This token's sandbox is gone.")
        return found

    async def confirm(self, holder: Pass) -> None:
        await self.admit(self._vault.turn_token(holder.turn.id))

    async def until_revoked(self, holder: Pass) -> None:
        with self._db.feed.listen(feed.about("stop", holder.turn.id)) as listener:
            await listener.wait(1)
            while await self._find(holder.turn.id):
                await listener.wait(_RECHECK_S)

    async def secrets(self, holder: Pass, names: Collection[str]) -> dict[str, str]:
        """As they were when the turn started, or else as they are."""
        known = self._desks.unseal(holder.turn)
        if others := set(names) - set(known):
            known |= await _patiently(lambda: self._secrets.values(self._db, Reach.of(holder.run), others))
        for name in others - set(known):
            raise missing(name)
        return {name: known[name] for name in names}

    async def redactor(self, holder: Pass) -> Redactor:
        granted = await self.secrets(holder, holder.turn.recipe.secrets)
        return Redactor([self._vault.turn_token(holder.turn.id), *granted.values()])

    async def require_budget(self, holder: Pass) -> None:
        if not holder.may_be_overspent:
            return
        if why := await _patiently(lambda: ledger.overspent(self._db, holder.run)):
            await self.stop(holder, why)
            raise Forbidden(why.message)

    async def keep_active(self, holder: Pass, every_s: float) -> None:
        """Until cancelled, so that an agent that waits for the gateway does not look stalled."""
        while True:
            await asyncio.sleep(every_s)
            await _patiently(lambda: runs.note_activity(self._db, holder.run))

    async def stop(self, holder: Pass, why: Outcome) -> None:
        await _patiently(lambda: turns.stop(self._db, holder.turn.id, why))

    async def open_call(self, holder: Pass, call_id: UUID, **facts: object) -> None:
        await _patiently(lambda: open_calls.add(self._db, id=call_id, turn_id=holder.turn.id, **facts))

    async def waive(self, call_id: UUID) -> None:
        await _patiently(lambda: open_calls.remove(self._db, call_id))

    async def charge_abandoned(self, estimate: Callable[[OpenCall], Usage]) -> None:
        for call in await _patiently(lambda: open_calls.abandoned(self._db)):
            turn = await turns.find(self._db, call.turn_id)
            run = await runs.find(self._db, turn.run_id) if turn else None
            if turn and run:
                await ledger.charge(self._db, call.id, turn, run, await asyncio.to_thread(estimate, call))

    async def charge(self, holder: Pass, call_id: UUID, usage: Usage) -> None:
        await _patiently(lambda: ledger.charge(self._db, call_id, holder.turn, holder.run, usage))

    async def _find(self, turn_id: UUID) -> Pass | None:
        if not (row := await _patiently(lambda: self._db.row(_LIVE, id=turn_id))):
            return None
        values = iter(row)
        turn = SimpleNamespace(**{column.key: next(values) for column in _OF_TURN})
        run = SimpleNamespace(**{column.key: next(values) for column in _OF_RUN})
        return Pass(cast(Turn, turn), cast(Run, run), next(values))


async def _patiently(work: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await work()
        except Unavailable:
            await asyncio.sleep(_OUTAGE_PAUSE_S)
