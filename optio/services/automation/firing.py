"""Firing schedules. Catch-up and overlap are decided here, from the records, so asking twice does no harm."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from uuid import UUID

from sqlalchemy import func, select

from optio.db import triggers
from optio.db.database import Database, Transaction, Unavailable
from optio.db.runs import IS_WATCHED
from optio.db.tables import HAS_LOOSE_ENDS, Definition, Run, Trigger
from optio.domain.pulls import PullState
from optio.domain.runs import ENDED, State
from optio.domain.triggers import Fate, Overlap, Receipt, Result, Schedule, Tick, due_tick, schedule_params
from optio.services.automation import spawning
from optio.services.chores import log_setback

# A cancelled task's pull request is no longer watched, so it would seem open for ever.
_IN_THE_WAY = Run.state.not_in([*ENDED, State.NEEDS_ATTENTION]) | IS_WATCHED
_MISSED = Result(outcome=Fate.MISSED, reason="Optio was not running at that time, and catchUp is none.")


class Ticks:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def fire(self, trigger_id: UUID) -> None:
        """Handle the tick that is due, if one is."""
        async with self._db.transaction() as tx:
            if active := await triggers.lock_active(tx, trigger_id):
                await _Firing(tx, *active).fire()

    async def fire_due(self) -> float | None:
        """Temporal rings a moment late, and not at all for the ticks that an outage missed.

        Returns the seconds until the next tick.
        """
        now = datetime.now(UTC)
        due = await triggers.ids(self._db, Trigger.next_tick <= now)
        await for_each_trigger(due, self.fire)
        next_tick = await self._db.value(select(func.min(Trigger.next_tick)).where(Trigger.next_tick > now))
        return (next_tick - datetime.now(UTC)).total_seconds() if next_tick else None

    async def release_held(self) -> None:
        holding = await triggers.ids(self._db, Trigger.held.is_not(None))
        await for_each_trigger(holding, self._release)

    async def _release(self, trigger_id: UUID) -> None:
        async with self._db.transaction() as tx:
            if active := await triggers.lock_active(tx, trigger_id):
                await _Firing(tx, *active).release()


async def for_each_trigger(ids: Iterable[UUID], work: Callable[[UUID], Awaitable[None]]) -> bool:
    """One that fails does not hold up the rest. True if none did."""
    all_done = True
    for trigger_id in ids:
        try:
            await work(trigger_id)
        except Unavailable:
            raise
        except Exception as error:
            log_setback(f"Trigger {trigger_id}", error)
            all_done = False
    return all_done


class _Firing:
    """One look at an active schedule, under its definition's lock."""

    def __init__(self, tx: Transaction, definition: Definition, trigger: Trigger) -> None:
        assert isinstance(trigger.settings, Schedule)
        self._tx, self._definition, self._trigger = tx, definition, trigger
        self._schedule, self._now = trigger.settings, datetime.now(UTC)
        self._targets = spawning.targets(definition)
        self._held = {target: at for target, at in (trigger.held or {}).items() if target in self._targets}

    async def fire(self) -> None:
        trigger, config = self._trigger, self._schedule.config
        assert trigger.active_since
        tick = due_tick(config, last_tick=trigger.last_tick, active_since=trigger.active_since, now=self._now)
        if not tick:
            return
        await self.release()
        obstacles = {} if config.overlap is Overlap.ALLOW else await self._obstacles()
        results = [_MISSED]
        if tick.fires:
            free = [target for target in self._targets if target not in obstacles]
            started = dict(zip(free, await self._start(free, tick), strict=True)) if free else {}
            results = [
                started.get(each) or self._hold_or_skip(each, tick, obstacles[each]) for each in self._targets
            ]
        await triggers.record(self._tx, trigger.id, Receipt.of(results, tick))
        [next_tick] = config.cron.upcoming(tick.at, 1)
        await triggers.amend(
            self._tx, trigger.id, last_tick=tick.at, next_tick=next_tick, held=self._held or None
        )

    async def release(self) -> None:
        """Start each held run that nothing is in the way of any more."""
        obstacles = await self._obstacles() if self._held else {}
        freed = {target: self._held.pop(target) for target in list(self._held) if target not in obstacles}
        for at in sorted(set(freed.values())):
            tick = Tick(datetime.fromisoformat(at))
            results = await self._start([target for target in freed if freed[target] == at], tick)
            await triggers.record(self._tx, self._trigger.id, Receipt.of(results, tick))
        if self._held != (self._trigger.held or {}):
            await triggers.amend(self._tx, self._trigger.id, held=self._held or None)

    def _hold_or_skip(self, target: str, tick: Tick, obstacle: str) -> Result:
        if self._schedule.config.overlap is Overlap.QUEUE and target not in self._held:
            self._held[target] = tick.at.isoformat()
            return Result(outcome=Fate.HELD, reason=obstacle, repo_url=target or None)
        return Result(outcome=Fate.SKIPPED, reason=obstacle, repo_url=target or None)

    async def _start(self, targets: list[str], tick: Tick) -> list[Result]:
        params = schedule_params(
            self._schedule.config,
            self._schedule.param_mapping,
            scheduled_at=tick.at,
            now=self._now,
            schema=await spawning.params_schema(self._tx, self._definition),
        )
        firing = spawning.Firing(params, trigger_id=self._trigger.id)
        return await spawning.spawn_for(self._tx, self._definition, firing, targets)

    async def _obstacles(self) -> dict[str, str]:
        """What is in the way, by target. The runs of the definition's other triggers are other work."""
        of_another = select(Trigger.id).where(Trigger.id == Run.trigger_id, Trigger.id != self._trigger.id)
        under_way = select(
            func.coalesce(Run.repo_url, "").label("target"), Run.id, Run.state, Run.pr_state, Run.pr_url
        ).where(Run.definition_id == self._definition.id, HAS_LOOSE_ENDS, _IN_THE_WAY, ~of_another.exists())
        return {
            run.target: f"The pull request {run.pr_url} is still open."
            if run.pr_state is PullState.OPEN
            else f"The task {run.id} is still {run.state}."
            for run in await self._tx.execute(under_way)
        }
