"""A flood whose end falls exactly on a read's, which no real agent can be made to hit."""

from types import SimpleNamespace
from uuid import UUID

import pytest

from optio.db import logs, runs, turns
from optio.db.database import Database
from optio.domain.agents import LogEntry, LogType
from optio.domain.text import Redactor
from optio.sandboxes.base import Output, SandboxLost
from optio.sandboxes.runner.wire import CHUNK
from optio.services.execution.desk import Desk
from optio.services.execution.follower import AGENT_STEP, Follower
from optio.services.execution.pace import Pace


async def test_a_full_read_is_heeded_counts_as_activity_and_outlasts_its_sandbox(server, optio):
    run_id = UUID(optio.wait_for(optio.run(optio.define("sleep 60")), "running")["id"])
    db, outputs, heeded = Database(server.database_url), [Output(b"x" * (CHUNK - 1) + b"\n", None)] * 2, []

    async def read(*_):
        if not outputs:
            raise SandboxLost
        return outputs.pop()

    async def heed(report):
        heeded.append(report)

    turn, run = await turns.live_of(db, run_id), await runs.get(db, run_id)
    stalled = run._replace(activity_substate="stalled")
    desk = Desk(turn, stalled, SimpleNamespace(read=read), "token", Redactor([]), 1)
    with pytest.raises(SandboxLost):
        await Follower(db, desk, Pace(), 60, 60).follow(
            AGENT_STEP, lambda line, _: [LogEntry(LogType.TEXT, line)], heed
        )
    stored = await logs.count(db, logs.Selection(run_id))
    substate = (await runs.get(db, run_id)).activity_substate
    await db.close()
    assert (stored, len(heeded), substate) == (2, 2, "recovered")
