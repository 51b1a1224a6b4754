"""Compares the records with what the witness and the git host saw. It imports nothing of Optio's."""

import asyncio
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise

import psycopg
from psycopg.rows import namedtuple_row
from temporalio.client import Client

from tests.chaos.load import PER_LANE, PER_SANDBOX
from tests.chaos.stack import LIMIT
from tests.chaos.witness import USAGE

PRICE = Decimal("0.0045")  # of USAGE, at $3 and $15 a million
LOST_TOO_OFTEN = 4
UNSETTLED = "SELECT count(*) AS n FROM runs WHERE completed_at IS NULL AND state <> 'needs_attention'"
MISCOUNTED = """
    SELECT kind, state, sum(runs) AS surplus_runs, sum(cost_usd) AS surplus_usd FROM (
        SELECT kind, state, runs, cost_usd FROM tallies
        UNION ALL SELECT kind, state, -1, -coalesce(cost_usd, 0) FROM runs WHERE completed_at IS NOT NULL
    ) AS differences GROUP BY 1, 2 HAVING sum(runs) <> 0 OR sum(cost_usd) <> 0
"""
RUNS = """
    SELECT id::text, kind, lane, state, task_type, parent_task_id::text, prompt, branch, attention_reason,
           error_message, cost_usd
    FROM runs
"""


def rows(database_url, query):
    with psycopg.connect(database_url, row_factory=namedtuple_row, connect_timeout=2) as connection:
        return connection.execute(query).fetchall()


class Checker:
    """Each `check_` method yields its violations."""

    def __init__(self, stack, data, load, witness, killed_sandboxes):
        self._stack, self._data, self._load = stack, data, load
        self._witness, self._killed = witness, killed_sandboxes
        self._runs = {run.id: run for run in self._rows(RUNS)}
        self._executions = defaultdict(list)
        for execution in witness.executions:
            self._executions[execution.task].append(execution)
        self._cancelled = {task.id for task in load.accepted if task.cancel_sent}

    def _rows(self, query):
        return rows(self._stack.database_url, query)

    @classmethod
    def checks(cls):
        return [name.removeprefix("check_") for name in dir(cls) if name.startswith("check_")]

    def violations(self):
        return {name: found for name in self.checks() if (found := list(getattr(self, f"check_{name}")()))}

    def _was_killed(self, execution, before=float("inf")):
        return self._killed.get(execution.sandbox, float("inf")) < before

    def check_ends(self):
        yield from (f"{task.label} is gone" for task in self._load.accepted if task.id not in self._runs)
        losses = Counter(
            row.id
            for row in self._rows("SELECT run_id::text AS id FROM events WHERE trigger = 'sandbox_lost'")
        )
        for run in self._runs.values():
            own = self._executions[run.id]
            is_right = {
                "completed": any(each.printed for each in own),
                "cancelled": run.id in self._cancelled or run.task_type == "review",
                "needs_attention": run.attention_reason == "sandbox_lost"
                and run.prompt.startswith(("label=once-", "label=app-"))
                and self._killed
                and all(self._was_killed(each) for each in own if each.sandbox),
                "failed": losses[run.id] + 1 >= LOST_TOO_OFTEN,
            }
            if not is_right.get(run.state):
                yield f"{run.id} ({run.prompt[:30]}) is {run.state}: {run.error_message}"

    def check_cancels(self):
        for task in self._load.accepted:
            if task.cancelled and (state := self._runs[task.id].state) != "cancelled":
                yield f"{task.label} is {state}, though its cancel was accepted"

    def check_runs(self):
        asked = Counter(run.prompt for run in self._runs.values() if run.task_type != "review")
        yield from (f"{count} runs for {prompt}" for prompt, count in asked.items() if count > 1)
        if not any(prompt.startswith("label=tick-") for prompt in asked):
            yield "the schedule never fired"

    def check_starts(self):
        for task, own in self._executions.items():
            for turn in {each.turn for each in own}:
                for earlier, later in pairwise(each for each in own if each.turn == turn):
                    if not self._was_killed(earlier, later.began) or earlier.label.startswith(
                        ("once-", "app-")
                    ):
                        yield f"{task} ({earlier.label}) began its turn {turn!r} twice"

    def check_merges(self):
        for kind, repo in self._load.repos.items():
            pulls, history = (
                defaultdict(list),
                Counter(commit.message.split()[0] for commit in repo.log("main")),
            )
            for pull in repo.pulls():
                pulls[pull.branch].append(pull)
                label = pull.title.removeprefix("label=")
                if pull.state == "merged" and pull.head_sha not in self._load.green:
                    yield f"{label} was merged unchecked"
                if pull.state == "merged" and kind == "reviewed" and repo.read(f"{label}.polished") is None:
                    yield f"{label} was merged over its review"
                if pull.state == "merged" and kind == "shared" and label not in repo.read("shared").split():
                    yield f"{label} was lost from the shared file"
                if history[pull.title] != (pull.state == "merged"):
                    yield f"{label} is {pull.state}, with {history[pull.title]} commits on main"
            yield from (
                f"{branch} has {len(own)} pull requests" for branch, own in pulls.items() if len(own) > 1
            )
            for run in self._runs.values():
                is_done = run.state == "completed" and run.prompt.startswith(f"label={kind}-")
                if is_done and [pull.state for pull in pulls[run.branch]] != ["merged"]:
                    yield f"{run.prompt} is completed, and was not merged"

    def check_logs(self):
        stored = defaultdict(list)
        for entry in self._rows(
            "SELECT run_id::text, content FROM logs WHERE log_type = 'text' ORDER BY run_id, seq"
        ):
            name, _, number = entry.content.partition(" ")
            stored[entry.run_id, name].append(number)
        for each in self._witness.executions:
            numbers = stored[each.task, each.name]
            may_be_short = self._was_killed(each) or self._runs[each.task].state == "cancelled"
            if numbers != list(map(str, range(len(numbers) if may_be_short else each.printed))):
                yield f"{each.task} printed {each.printed} lines, and its log has {numbers}"

    def check_cost(self):
        """A call whose answer was cut off is charged an estimate. Every other is charged its price, once."""
        ledger, totals = defaultdict(list), defaultdict(Decimal)
        for row in self._rows("SELECT run_id::text, input_tokens, cost_usd FROM spend"):
            ledger[row.run_id].append(row)
            for payer in {row.run_id, self._runs[row.run_id].parent_task_id}:
                totals[payer] += row.cost_usd
        for run in self._runs.values():
            own, charges = self._executions[run.id], ledger[run.id]
            asked, answered = sum(each.asked for each in own), sum(each.answered for each in own)
            served = sum(self._witness.served[each.name] for each in own)
            priced = sum(
                (row.input_tokens, row.cost_usd) == (USAGE["input_tokens"], PRICE) for row in charges
            )
            if not answered <= priced <= served <= len(charges) <= asked:
                yield f"{run.id}: {answered=} {priced=} {served=} charged={len(charges)} {asked=}"
            if (run.cost_usd or 0) != totals[run.id]:
                yield f"{run.id} shows {run.cost_usd}, and the ledger {totals[run.id]}"

    def check_tallies(self):
        yield from self._rows(MISCOUNTED)

    def check_limits(self):
        changes = sorted(
            (moment, change, number)
            for number, each in enumerate(self._witness.executions)
            for moment, change in ((each.began, 1), (each.ended or float("inf"), -1))
        )
        at_once = Counter()
        for moment, change, number in changes:
            each = self._witness.executions[number]
            run, sandbox = self._runs[each.task], each.sandbox or each.name
            for scope, limit in ((run.kind, LIMIT), (run.lane, PER_LANE), (sandbox, PER_SANDBOX)):
                at_once[scope] += change
                if change > 0 and at_once[scope] > limit:
                    yield f"{at_once[scope]} agents in {scope} at {moment}"

    def check_leftovers(self):
        yield from (f"an agent of {each.task}" for each in self._witness.at_work)
        for place in ("workspace/tasks", "workspace/homes"):
            yield from (f"the folder {path}" for path in self._data.glob(f"sandboxes/*/{place}/*"))
        yield from (f"the spool {path}" for path in self._data.glob("sandboxes/*/spools/*/*"))
        known = {row.id for row in self._rows("SELECT id::text FROM sandboxes")}
        yield from (
            f"the sandbox {path}" for path in self._data.glob("sandboxes/[!.]*") if path.name not in known
        )
        yield from (
            f"the slot of {row.run_id}"
            for row in self._rows("SELECT run_id FROM turns WHERE ended_at IS NULL")
        )
        yield from (
            f"an outbox row for {row.record_id}" for row in self._rows("SELECT record_id FROM outbox")
        )
        yield from asyncio.run(self._in_temporal())

    async def _in_temporal(self):
        client = await Client.connect(self._stack.temporal_address)
        found = [f"the schedule {each.id}" async for each in await client.list_schedules()]
        blocked = {
            f"task-{run.id}-1"
            for run in self._runs.values()
            if run.kind == "app-task" and run.state == "needs_attention"
        }
        return found + [
            f"the workflow {each.id}"
            async for each in client.list_workflows("ExecutionStatus = 'Running'")
            if each.id not in blocked
        ]
