"""The demo's CI. An agent wrote the code under test, so it runs in a sandbox."""

import asyncio
from collections.abc import Callable
from typing import NoReturn
from uuid import uuid4

import aiohttp

from optio.domain.errors import OptioError
from optio.sandboxes.base import Job, Sandboxes
from optio.server.demo.repo import SampleRepo
from optio.server.demo.sample import TEST_COMMAND

POLL_S = 0.25
TIMEOUT_S = 60


async def check_pulls(repo: SampleRepo, sandboxes: Sandboxes, tell: Callable[[str], None]) -> NoReturn:
    """Test each new head of a pull request, and post the result as its status."""
    checked: set[str] = set()
    while True:
        try:
            for commit in await repo.open_heads() - checked:
                tell(f"[check] Running `{TEST_COMMAND}` on {commit[:10]}")
                await repo.set_status(commit, "pending", "Running")
                passed, verdict = await run_tests(sandboxes, await repo.archive(commit))
                await repo.set_status(commit, "success" if passed else "failure", verdict)
                tell(f"[check] {'Passed' if passed else 'Failed'}: {verdict}")
                checked.add(commit)
        except aiohttp.ClientConnectionError:
            pass  # Gitea is being restarted
        await asyncio.sleep(POLL_S)


async def run_tests(sandboxes: Sandboxes, archive: bytes) -> tuple[bool, str]:
    """Whether the tests passed, and the first failure or else the last line."""
    sandbox, turn = uuid4(), uuid4()
    try:
        await sandboxes.create(sandbox)
        runner = await sandboxes.connect(sandbox)
        await runner.write_file(f"{runner.root}/commit.tar.gz", archive)
        script = f"tar -xzf ../commit.tar.gz --strip-components=1 --no-same-owner && {TEST_COMMAND}"
        await runner.start(turn, "test", Job(["sh", "-c", script], f"{runner.root}/commit", TIMEOUT_S))
        printed = bytearray()
        while output := await runner.read(turn, "test", len(printed)):
            printed += output.data
            if output.exit:
                lines = printed.decode(errors="replace").strip().split("\n")
                failures = (line for line in lines if line.startswith(("FAIL: ", "ERROR: ")))
                return output.exit.code == 0, next(failures, lines[-1])[:200]
        raise OptioError("The check's sandbox lost its job.")
    finally:
        await sandboxes.destroy(sandbox)
