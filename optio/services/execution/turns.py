"""An agent's turn, from its sandbox to its exit. Any worker can pick it up at any point."""

import json
from contextlib import AsyncExitStack
from dataclasses import replace
from uuid import UUID

from sqlalchemy import func

from optio.agent_types import AGENT_TYPES
from optio.agent_types.base import ModelKey, Orders
from optio.db import runs, turns
from optio.db.database import Database
from optio.db.tables import Run, Turn
from optio.domain.agents import Report
from optio.domain.building import Build
from optio.domain.errors import Curable, Incurable
from optio.domain.prompts import turn_prompt
from optio.domain.runs import Kind, Move, State
from optio.domain.staff import TOOLS_SERVER
from optio.domain.turns import STOPPED, SUCCEEDED, Ending, Outcome, curable, incurable
from optio.domain.workflows import CURRENT_RUN
from optio.sandboxes.base import Exit, Job, RunnerUnreachable, SandboxLost, TurnStopped
from optio.services.accounts.secrets import Reach, Secrets
from optio.services.execution import saved_work, working_diff
from optio.services.execution.courier import Courier
from optio.services.execution.desk import Desk, Desks, Handout
from optio.services.execution.follower import AGENT_STEP, Follower, Overtaken
from optio.services.execution.pace import Pace
from optio.services.execution.pool import Pool
from optio.services.execution.setup import Needs, set_up
from optio.services.execution.worktrees import Worktrees
from optio.services.money import ledger
from optio.settings import Settings

_UNROUTED = "{} cannot go through the gateway, so the CLI holds it. Usage is the CLI's own figure."


async def load_live(db: Database, turn_id: UUID) -> tuple[Turn, Run] | None:
    turn = await turns.find(db, turn_id)
    return (turn, await runs.get(db, turn.run_id)) if turn and not turn.ended_at else None


def lost(error: SandboxLost) -> Outcome:
    return Outcome(ending=Ending.LOST, message=str(error))


def _standalone_handout(desk: Desk) -> Handout:
    """A script gets its parameters as data, since its `command` is never templated."""
    params_file = f"{desk.home}/params.json"
    return Handout(
        desk.run.prompt, {"OPTIO_PARAMS_FILE": params_file}, {params_file: json.dumps(desk.run.params or {})}
    )


def _app_handout(desk: Desk) -> Handout:
    task = "\n\n".join(filter(None, [desk.turn.recipe.instructions, desk.run.prompt]))
    tools = {"OPTIO_MCP_URL": f"{desk.runner.gateway_url}/mcp/{TOOLS_SERVER}", "OPTIO_MCP_TOKEN": desk.token}
    return Handout(task, tools)


class Turns:
    def __init__(
        self,
        db: Database,
        pool: Pool,
        desks: Desks,
        secrets: Secrets,
        worktrees: Worktrees,
        settings: Settings,
    ) -> None:
        self._db, self._pool, self._desks = db, pool, desks
        self._secrets, self._worktrees, self._settings = secrets, worktrees, settings
        self._pace = Pace()

    async def run_agent(self, turn_id: UUID) -> bool:
        """Record how the agent ended, and return whether it succeeded."""
        if not (live := await load_live(self._db, turn_id)):
            return False
        turn, run = live
        if turn.outcome:
            return turn.outcome.ending is Ending.SUCCEEDED
        CURRENT_RUN.set(run.id)
        try:
            outcome = await self._run(turn, run)
        except (RunnerUnreachable, Overtaken):
            raise  # the agent may be alive and well, so this step is tried again and not the turn
        except TurnStopped:
            outcome = STOPPED
        except SandboxLost as error:
            outcome = lost(error)
        except Incurable as error:
            outcome = incurable(str(error))
        except Curable as error:
            outcome = curable(str(error))
        await turns.amend(self._db, turn_id, Turn.outcome.is_(None), outcome=outcome, finished_at=func.now())
        return outcome.ending is Ending.SUCCEEDED

    async def _start(self, turn: Turn, run: Run) -> tuple[Desk, Follower, ModelKey | None]:
        if turn.stopped and not turn.started_at:
            raise TurnStopped
        if turn.sealed_secrets:
            secrets = self._desks.unseal(turn)
        else:
            secrets = await self._secrets.for_turn(self._db, Reach.of(run), turn.recipe)
        desk = self._desks.at(await self._pool.open(turn.sandbox_id), turn, run, secrets)
        agent, program = AGENT_TYPES[turn.recipe.agent_type], ""
        stall_ms = turn.recipe.stall_threshold_ms or self._settings.stall_threshold_ms
        follower = Follower(self._db, desk, self._pace, stall_ms / 1000, self._settings.stall_limit_ms / 1000)
        if agent.program:
            locating = self._pool.sandboxes.locate(turn.sandbox_id, agent.program)
            program = await follower.download(agent.program.command, locating)
        credential = agent.credential(turn.recipe, secrets)
        if not turn.started_at:
            if credential and not credential.routed:
                await self._require_budget(turn, run)
                await follower.note(_UNROUTED.format(credential.name))
            await self._prepare(desk, follower, secrets)
            desk = await self._mark_started(desk, follower.report, secrets)
        await desk.runner.start(turn.id, AGENT_STEP, await self._job(desk, program, secrets))
        return desk, follower, credential

    async def _run(self, turn: Turn, run: Run) -> Outcome:
        desk, follower, credential = await self._start(turn, run)
        agent = AGENT_TYPES[turn.recipe.agent_type]
        async with AsyncExitStack() as beside:
            heed = None
            if agent.takes_messages:
                heed = await beside.enter_async_context(Courier(self._db, desk, agent.as_input).attending())
            if run.repo_url:
                beside.enter_context(working_diff.on_offer(self._db, desk))
            ending = await follower.follow(AGENT_STEP, agent.read, heed)
        if credential and not credential.routed:
            await ledger.charge_reported(self._db, turn, run, follower.report)
        return self._judge(desk, ending, follower.report)

    async def _require_budget(self, turn: Turn, run: Run) -> None:
        """The gateway will not see this turn's calls, so now is the only time to refuse them."""
        if why := await ledger.overspent(self._db, run):
            await turns.stop(self._db, turn.id, why)
            raise TurnStopped

    async def _prepare(self, desk: Desk, follower: Follower, secrets: dict[str, str]) -> None:
        if desk.run.feedback:
            await saved_work.restore(self._db, desk)
        needs = await self._worktrees.check_out(desk, follower) if desk.run.repo_url else Needs()
        if needs.any or desk.turn.recipe.build != Build():
            # Set-up may print a secret that is changed meanwhile.
            await turns.amend(self._db, desk.turn.id, sealed_secrets=self._desks.seal(desk.turn, secrets))
            await set_up(self._pool.sandboxes, desk, follower, needs, secrets)

    async def _mark_started(self, desk: Desk, report: Report, secrets: dict[str, str]) -> Desk:
        """Before the start itself, so that an agent is never running while its record says that it is not."""
        async with self._db.transaction() as tx:
            run = await runs.get(tx, desk.run.id, lock=True)
            is_new = Turn.started_at.is_(None) & Turn.stopped.is_(None) & Turn.outcome.is_(None)
            known = {"sealed_secrets": self._desks.seal(desk.turn, secrets), "report": report}
            if not (turn := await turns.amend(tx, desk.turn.id, is_new, started_at=func.now(), **known)):
                raise Overtaken("The turn changed while its desk was being set.")
            move = Move(State.RUNNING, "worktree_created")
            return replace(desk, turn=turn, run=await runs.transition(tx, run, move, worktree_state="active"))

    async def _job(self, desk: Desk, program: str, secrets: dict[str, str]) -> Job:
        recipe, conversation = desk.turn.recipe, desk.run.session_id
        agent, granted = AGENT_TYPES[recipe.agent_type], {name: secrets[name] for name in recipe.secrets}
        credential = agent.credential(recipe, secrets)
        held = granted | (
            {credential.name: secrets[credential.name]} if credential and not credential.routed else {}
        )
        launch = agent.launch(
            Orders(recipe, program, desk.home, desk.runner.gateway_url, desk.token, conversation, held)
        )
        without_repo = _app_handout if desk.run.kind is Kind.APP_TASK else _standalone_handout
        handout = await self._worktrees.handout(desk) if desk.run.repo_url else without_repo(desk)
        return Job(
            argv=launch.argv,
            cwd=desk.folder,
            timeout_s=self._settings.turn_timeout_ms / 1000,
            env=granted | desk.env | await desk.exported() | handout.env | dict(launch.env),
            stdin=agent.as_input(
                turn_prompt(handout.task, desk.run.feedback, remembers_task=conversation is not None)
            ),
            listens=agent.takes_messages,
            files=desk.files | handout.files | dict(launch.files),
            merge_stderr=launch.merge_stderr,
        )

    def _judge(self, desk: Desk, ending: Exit, report: Report) -> Outcome:
        if ending.stopped:
            return STOPPED
        if ending.timed_out and report.succeeded:
            return SUCCEEDED  # it had finished, and waited for Optio to return
        if ending.timed_out:
            minutes = self._settings.turn_timeout_ms / 60_000
            return incurable(
                f"The agent was ended at its time limit of {minutes:g} minutes. "
                "Resume the task, or raise OPTIO_TURN_TIMEOUT_MS."
            )
        if ending.out_of_memory and ending.code:
            return incurable("The agent ran out of memory. Raise memoryLimit, then resume the task.")
        if ending.flooded:
            return incurable("The agent was ended for printing more than its log or the disk may hold.")
        return AGENT_TYPES[desk.turn.recipe.agent_type].judge(ending.code, desk.redact(ending.stderr), report)
