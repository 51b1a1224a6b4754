import asyncio

import pytest

from optio.domain.addresses import GitPlatform, parse_repo
from optio.forges import Forges


@pytest.fixture
async def forges():
    forges = Forges()
    yield forges
    await forges.close()


@pytest.fixture
def connect(forges, github):
    """Opens a repo as Optio would. Afterwards, every exchange with the fake must have been valid."""

    def connect(host, repo, token=None):
        return forges.open(GitPlatform(host.platform), parse_repo(repo.url), token or host.token)

    yield connect
    github.server.verify()


async def settled(forge, number, condition):
    """The first snapshot that meets the condition."""
    async with asyncio.timeout(30):
        while not condition(snapshot := await forge.snapshot(number)):  # noqa: ASYNC110 - a host sends no event
            await asyncio.sleep(0.05)
    return snapshot
