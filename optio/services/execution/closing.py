"""The end of a turn: stop its processes, save its work, clear its desk, free its slot and move its run on."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from sqlalchemy import func, select, update

from optio.db import feed, runs, turns
from optio.db.database import Database, Queries, Transaction
from optio.db.tables import Run, Sandbox, Spend, Turn
from optio.domain.agents import AgentName
from optio.domain.apps.status import for_app_task
from optio.domain.definitions import Standalone
from optio.domain.errors import Incurable
from optio.domain.runs import ENDED, WORKING, Attention, Kind, Move, State
from optio.domain.text import cut
from optio.domain.turns import STOPPED, Circumstances, Ending, Outcome, settle
from optio.kit.background import Errands
from optio.sandboxes.base import RunnerUnreachable, TurnStopped
from optio.services.accounts import secrets
from optio.services.apps import turns as app_turns
from optio.services.automation import definitions
from optio.services.execution import saved_work, working_diff
from optio.services.execution.desk import Desks
from optio.services.execution.pool import Pool
from optio.services.execution.turns import load_live
from optio.services.runs import messages
from optio.settings import Settings

log = logging.getLogger(__name__)

MAX_SUMMARY = 2000
_ANSWERABLE = (Attention.NO_CHANGE, Attention.PLAN_READY)


class Closing:
    def __init__(self, db: Database, pool: Pool, desks: Desks, settings: Settings) -> None:
        self._db, self._pool, self._desks = db, pool, desks
        self._retry_delay = timedelta(milliseconds=settings.retry_delay_ms)
        self._stop_patience_s = settings.stop_grace_ms / 1000 + 30
        self._stopping = Errands()

    async def stop_revoked(self) -> float | None:
        """End the processes of every turn that was told to stop. This needs no Temporal.

        Returns the seconds until it is next needed, if that is known.
        """
        next_in_s = await app_turns.stop_lingering(self._db)
        told = await self._db.all(select(Turn).where(turns.IS_LIVE, Turn.stopped.is_not(None)))
        for turn in told:
            self._stopping.start(turn.id, self._stop, turn)
        return next_in_s

    async def _stop(self, turn: Turn) -> None:
        try:
            while True:
                with suppress(RunnerUnreachable):
                    if runner := await self._pool.reach(turn.sandbox_id):
                        await asyncio.wait_for(runner.stop(turn.id), self._stop_patience_s)
                    return
                await asyncio.sleep(1)
        except TimeoutError:
            await self._pool.discard(turn.sandbox_id)

    async def close_turn(self, turn_id: UUID) -> None:
        if not (live := await load_live(self._db, turn_id)):
            return
        turn, run = live
        # A turn that runs again by itself starts from the same point, and a completed run has no next turn.
        move, has_mail = await _move(self._db, turn, run), await _has_mail(self._db, turn, run)
        is_worth_saving = move.to not in (State.QUEUED, State.COMPLETED) or has_mail
        if is_app_task := run.kind is Kind.APP_TASK:
            is_worth_saving = is_worth_saving and run.state not in ENDED
        unsaved = await self._clear_desk(turn, run, save=is_worth_saving and turn.started_at is not None)
        async with self._db.transaction() as tx:
            run = await runs.get(tx, run.id, lock=True)
            if ended := await turns.amend(tx, turn.id, ended_at=func.now(), sealed_secrets=None):
                sandbox = update(Sandbox).where(Sandbox.id == turn.sandbox_id)
                await tx.execute(sandbox.values(used_at=func.now(), retired=Sandbox.retired | is_app_task))
                if is_app_task:
                    tx.hint(feed.SANDBOXES)
                if run.repo_url:
                    await working_diff.forget(tx, turn)
                tx.hint(feed.QUEUE, feed.about("stop", turn.id))
                if name := _outcome(ended).rejected_secret:
                    await secrets.mark_rejected(tx, secrets.Reach.of(run), name, turn.created_at)
                if run.kind is Kind.STANDALONE_RUN and not run.definition_id:
                    await runs.purge(tx, Run.id == run.id)  # its task was deleted meanwhile
                elif run.attempt == turn.attempt:
                    await self._move_on(tx, ended, run, unsaved)

    async def _clear_desk(self, turn: Turn, run: Run, *, save: bool) -> str | None:
        """Returns why the work could not be saved."""
        if not (runner := await self._pool.reach(turn.sandbox_id)):
            return None
        desk, unsaved = self._desks.at(runner, turn, run), None
        if save:
            await runner.stop(turn.id)
            try:
                await saved_work.save(self._db, desk)
            except TurnStopped:
                pass  # an earlier try of this step saved it, and cleared the desk
            except Incurable as error:
                unsaved = str(error)
                log.warning("Task %s: %s", run.id, unsaved)
        await runner.remove(turn.id, [desk.folder, desk.home])
        return unsaved

    async def _move_on(self, tx: Transaction, turn: Turn, run: Run, unsaved: str | None) -> None:
        outcome, move = _outcome(turn), await _move(tx, turn, run)
        changes: dict[str, Any] = {"worktree_state": _worktree_state(move)} if turn.started_at else {}
        if run.kind is Kind.APP_TASK and run.state not in ENDED and outcome.ending is Ending.SUCCEEDED:
            await app_turns.keep_answer(tx, run, turn)
        if run.state not in WORKING and not _failed_after_asking_for_review(run, outcome, move):
            await runs.amend(tx, run, **changes)
            return
        if move.to is State.QUEUED:
            changes |= self._again(run, outcome)
            await messages.take_back(tx, run, turn.id)
        elif await _has_mail(tx, turn, run):
            move, changes["feedback"] = Move(State.QUEUED, "user_message_resume"), None
        else:
            changes["result_summary"] = turn.report.answer and cut(turn.report.answer, MAX_SUMMARY)
        if unsaved and move.message:
            move = Move(move.to, move.trigger, f"{unsaved}\n{move.message.replace('The work is kept. ', '')}")
        await runs.transition(tx, run, move, **changes)

    def _again(self, run: Run, outcome: Outcome) -> dict[str, Any]:
        if outcome.ending is Ending.CURABLE:
            not_before = datetime.now(UTC) + self._retry_delay * 2**run.retry_count
            return {"attempt": run.attempt + 1, "retry_count": run.retry_count + 1, "not_before": not_before}
        session_id = None if outcome.ending is Ending.FORGOTTEN else run.session_id
        return {"mishaps": run.mishaps + 1, "session_id": session_id, "queued_at": run.queued_at}


def _outcome(turn: Turn) -> Outcome:
    return turn.stopped or turn.outcome or STOPPED


async def _move(db: Queries, turn: Turn, run: Run) -> Move:
    outcome = _outcome(turn)
    circumstances = Circumstances(
        started=turn.started_at is not None,
        retries_left=run.max_retries - run.retry_count,
        mishaps=run.mishaps,
        has_pull=run.pr_number is not None,
        may_repeat=outcome.ending not in (Ending.CURABLE, Ending.LOST) or await _may_repeat(db, turn, run),
    )
    move = settle(outcome, circumstances)
    return for_app_task(move) if run.kind is Kind.APP_TASK else move


def _failed_after_asking_for_review(run: Run, outcome: Outcome, move: Move) -> bool:
    has_failed = move.to is State.NEEDS_ATTENTION and outcome.ending not in (Ending.SUCCEEDED, Ending.STOPPED)
    return has_failed and run.attention_reason == Attention.IN_REVIEW


async def _has_mail(db: Queries, turn: Turn, run: Run) -> bool:
    """Whether a message begins another turn. After a failure it waits until a person resumes the task."""
    outcome = _outcome(turn)
    went_well = outcome.ending in (Ending.SUCCEEDED, Ending.NOTHING_TO_DO) or outcome.reason in _ANSWERABLE
    return went_well and run.last_message_at is not None and bool(await messages.waiting(db, run))


async def _may_repeat(db: Queries, turn: Turn, run: Run) -> bool:
    if run.kind is Kind.REPO_TASK or not turn.started_at:
        return True
    definition = await definitions.find(db, run.definition_id)
    if definition and isinstance(definition.settings, Standalone) and definition.settings.repeatable:
        return True
    if turn.report.used_tools or turn.recipe.agent_type is AgentName.COMMAND:
        return False
    # A lost sandbox takes its unread output along, and any answer from the model may have called a tool.
    answers = select(Spend.id).where(Spend.run_id == run.id, Spend.turn_id == turn.id)
    return _outcome(turn).ending is not Ending.LOST or not await db.value(answers.limit(1))


def _worktree_state(move: Move) -> str:
    return {State.FAILED: "dirty", State.QUEUED: "removed", State.COMPLETED: "removed"}.get(
        move.to, "preserved"
    )
