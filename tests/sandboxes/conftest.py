from uuid import uuid4

import pytest

from optio.settings import Settings
from tests.sandboxes.support import sandboxes_for


@pytest.fixture(params=["local", "none"])
def kind(request):
    return request.param


@pytest.fixture
def settings(kind, tmp_path):
    """The data folder is too deep for a socket's address, and lies inside a folder that agents see."""
    tools = tmp_path / "tools"
    tools.mkdir()
    return Settings(runtime=kind, data_dir=tools / ("deep " * 25), agent_path=[tools], stop_grace_ms=100)


@pytest.fixture
async def sandboxes(settings):
    sandboxes = sandboxes_for(settings)
    yield sandboxes
    for sandbox in await sandboxes.existing():
        await sandboxes.destroy(sandbox)
    await sandboxes.close()


@pytest.fixture
def sandbox():
    return uuid4()


@pytest.fixture
async def runner(sandboxes, sandbox):
    await sandboxes.create(sandbox)
    return await sandboxes.connect(sandbox)


@pytest.fixture
def turn():
    return uuid4()
