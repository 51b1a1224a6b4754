"""From a successful turn to an open pull request, or to a verdict on one."""

import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from uuid import UUID, uuid4

from optio.db import runs, turns
from optio.db.database import Database
from optio.db.tables import Run, Turn
from optio.domain import pull_memory
from optio.domain.agents import Purpose
from optio.domain.errors import Curable, Incurable, TooLarge
from optio.domain.prompts import pull_text
from optio.domain.pulls import Pull, PullState
from optio.domain.reviews import MAX_VERDICT_BYTES, read_opinion
from optio.domain.runs import Attention
from optio.domain.turns import STOPPED, Ending, Outcome, curable, held
from optio.forges.base import NewPull
from optio.sandboxes.base import RunnerUnreachable, SandboxLost, TurnStopped
from optio.services.execution.desk import Desk, Desks
from optio.services.execution.pool import Pool
from optio.services.execution.turns import load_live, lost
from optio.services.execution.worktrees import pull_request_file, verdict_file
from optio.services.pulls import repos
from optio.services.pulls.hosts import Hosts

PATIENCE = timedelta(hours=1)
"""How long finished work waits for a host that is unwell, before a person is told."""

_CUT_OFF = re.compile("RPC failed|unable to access|hung up unexpectedly")


class _Publishing(IntEnum):
    """The exit codes of `publish.sh`."""

    PUSHED = 0
    COMMIT_REJECTED = 10
    NO_CHANGE = 11


class Delivery:
    def __init__(self, db: Database, pool: Pool, desks: Desks, hosts: Hosts) -> None:
        self._db, self._pool, self._desks, self._hosts = db, pool, desks, hosts

    async def push_work(self, turn_id: UUID) -> bool:
        return await self._step(turn_id, self._push, Attention.PUSH_REFUSED)

    async def open_pull(self, turn_id: UUID) -> bool:
        return await self._step(turn_id, self._open, Attention.PULL_REFUSED)

    async def post_verdict(self, turn_id: UUID) -> bool:
        return await self._step(turn_id, self._post, Attention.PULL_REFUSED)

    async def _step(
        self, turn_id: UUID, work: Callable[[Turn, Run], Awaitable[Outcome | None]], refused: Attention
    ) -> bool:
        """Do the work, or record the setback in place of the turn's success. Returns whether to go on."""
        if not (live := await load_live(self._db, turn_id)):
            return False
        turn, run = live
        if turn.stopped or not turn.outcome or turn.outcome.ending is not Ending.SUCCEEDED:
            return False
        try:
            setback = await work(turn, run)
        except TurnStopped:
            setback = STOPPED
        except SandboxLost as error:
            setback = lost(error)
        except (Curable, Incurable) as error:
            if (
                isinstance(error, Curable)
                and turn.finished_at
                and datetime.now(UTC) - turn.finished_at < PATIENCE
            ):
                raise
            setback = held(refused, f"{error}\nThe work is kept. Resume the task once that is put right.")
        if setback:
            await turns.amend(self._db, turn.id, outcome=setback)
        return setback is None

    async def _push(self, turn: Turn, run: Run) -> Outcome | None:
        if turn.pushed_sha:
            return None
        desk = self._desks.at(await self._pool.open(turn.sandbox_id), turn, run)
        if turn.recipe.purpose is Purpose.PLAN:
            return held(Attention.PLAN_READY, turn.report.answer or "The plan is in the log.")
        title, body = pull_text(await _written_pull(desk), desk.redact(run.title), turn.report.answer)
        said = await desk.script(
            "publish",
            {
                "BASE": run.repo_branch or "",
                "BRANCH": run.branch or "",
                "HAS_PULL": "yes" if run.pr_state is PullState.OPEN else "",
            },
            step=f"publish-{uuid4().hex}",  # a try that the host cut short must run again
            files={f"{desk.home}/commit-message": title},
            lock=f"publish-{turn.id}",
        )
        match said.code:
            case _Publishing.PUSHED:
                await turns.amend(
                    self._db, turn.id, pushed_sha=said.text[-40:], pull_title=title, pull_body=body
                )
                return None
            case _Publishing.NO_CHANGE if run.options.allow_no_change:
                return Outcome(ending=Ending.NOTHING_TO_DO, message="The agent found nothing to change.")
            case _Publishing.NO_CHANGE:
                answer = f" Its answer: {turn.report.answer}" if turn.report.answer else ""
                return held(Attention.NO_CHANGE, f"The agent ended without changing anything.{answer}")
            case _Publishing.COMMIT_REJECTED:
                advice = "The work is kept. Resume the task to have the agent fix this."
                return held(Attention.COMMIT_REJECTED, f"The commit was rejected:\n{said.text}\n{advice}")
            case _:
                failure = Curable if _CUT_OFF.search(said.text) else Incurable
                raise failure(f"The push failed:\n{said.text}")

    async def _open(self, turn: Turn, run: Run) -> None:
        forge, branch, base = (await self._hosts.of(run)).forge, run.branch or "", run.repo_branch or ""
        pull = await forge.find_pull(branch, base)
        if not (pull and _is_for_this_work(pull, turn, run)):
            draft = (await repos.settings_of(self._db, run)).cautious_mode
            body = f"{turn.pull_body}\n\n---\nOpened by Optio for task `{run.id}`.".lstrip()
            pull = await forge.open_pull(NewPull(branch, base, turn.pull_title or "", body, draft))
        await runs.amend(
            self._db,
            run,
            pr_url=pull.url,
            pr_number=pull.number,
            pr_state=PullState.OPEN,  # until the watch says otherwise, and acts on it
            pr_checks_status=None,
            pr_memory=pull_memory.pushed(turn.pushed_sha or "", datetime.now(UTC), earlier=run.pr_memory),
        )

    async def _post(self, turn: Turn, run: Run) -> Outcome | None:
        assert run.assessment
        desk, subject = self._desks.at(await self._pool.open(turn.sandbox_id), turn, run), run.assessment
        try:
            written = await desk.runner.read_file(verdict_file(desk), MAX_VERDICT_BYTES)
            opinion = read_opinion((written or b"").decode(errors="replace"), desk.redact)
        except RunnerUnreachable:
            raise  # the verdict is still there, and need not be paid for again
        except (Curable, TooLarge) as error:
            return curable(str(error))
        await runs.amend(self._db, run, assessment=subject.model_copy(update={"opinion": opinion}))
        forge = (await self._hosts.of(run)).forge
        await forge.post_review(subject.pull_number, subject.head_sha, opinion, str(turn.id))
        return None


def _is_for_this_work(pull: Pull, turn: Turn, run: Run) -> bool:
    """One that has ended counts if it holds this very commit, unless that is why the task was retried."""
    was_given_up = pull.number == run.pr_number and run.pr_state is PullState.CLOSED
    return pull.state is PullState.OPEN or (pull.head_sha == turn.pushed_sha and not was_given_up)


async def _written_pull(desk: Desk) -> str:
    try:
        written = await desk.runner.read_file(pull_request_file(desk), 1 << 20)
    except TooLarge:
        return ""
    return desk.redact((written or b"").decode(errors="replace"))
