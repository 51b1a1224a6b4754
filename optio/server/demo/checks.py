"""The demo's CI. An agent wrote the code under test, so it runs in a sandbox."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import aiohttp

from optio.sandboxes.base import Sandboxes
from optio.server.demo.repo import SampleRepo
from optio.server.demo.sample import TEST_COMMAND
from optio.server.probe import run_alone

POLL_S = 0.25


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
    unpack = "mkdir commit && cd commit && tar -xzf ../commit.tar.gz --strip-components=1 --no-same-owner"
    passed, printed = await run_alone(sandboxes, f"{unpack} && {TEST_COMMAND}", {"commit.tar.gz": archive})
    lines = printed.split("\n")
    failures = (line for line in lines if line.startswith(("FAIL: ", "ERROR: ")))
    return passed, next(failures, lines[-1])[:200]
