"""What only sandboxes on this machine promise."""

from dataclasses import replace
from uuid import uuid4

import pytest

from optio.domain.errors import Incurable
from optio.programs import NpmProgram
from tests.sandboxes.support import begin, printed, processes_of


async def test_a_program_on_the_agent_path_is_not_fetched(sandboxes, sandbox, runner, settings):
    tool = settings.agent_path[0] / "git"
    tool.write_text("#!/bin/sh\necho mine")
    tool.chmod(0o755)
    program = NpmProgram("git", "bin/git", {})
    assert await printed(runner, f"'{await sandboxes.locate(sandbox, program)}'; git") == "mine\nmine"
    with pytest.raises(Incurable, match="has no build"):
        await sandboxes.locate(sandbox, replace(program, command="sh"))


@pytest.mark.parametrize("kind", ["none"])  # only root may look into a confined runner
async def test_removed_turns_leave_the_runner_holding_nothing(runner, turn):
    await begin(runner, turn, f"echo {turn}; sleep 60; true")
    process = next(p for p in processes_of(turn)[0].parents() if p.name() == "optio-runner")
    before = process.num_fds()
    for finished in (uuid4() for _ in range(10)):
        await begin(runner, finished, "echo output")
        await runner.remove(finished, [])
    assert process.num_fds() == before
