"""Real servers, started once for each test process. Tests keep apart by workspace."""

from types import SimpleNamespace

import pytest

from tests.support.hosts import fake_github, real_gitea
from tests.support.server import ANTHROPIC_KEY, running, scripted_model


@pytest.fixture(scope="session")
def _github(tmp_path_factory):
    with fake_github(tmp_path_factory.mktemp("github")) as host:
        yield host


@pytest.fixture
def github(_github):
    yield _github
    _github.server.verify()


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with real_gitea(tmp_path_factory.mktemp("gitea")) as host:
        yield host


@pytest.fixture(params=["github", "gitea"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The scripted model: its `url`, its `log` of requests, and the `settings` that point Optio at it."""
    log = tmp_path_factory.mktemp("model") / "requests.jsonl"
    log.touch()
    with scripted_model(log) as url:
        settings = {"OPTIO_ANTHROPIC_URL": url, "OPTIO_OPENAI_URL": f"{url}/v1", "OPTIO_GEMINI_URL": url}
        yield SimpleNamespace(url=url, log=log, settings=settings)


@pytest.fixture(scope="session")
def server(tmp_path_factory, model):
    with running(tmp_path_factory.mktemp("optio"), **model.settings) as server:
        yield server


@pytest.fixture
def optio(server):
    """The owner of a new workspace. Whatever the test leaves at work is cancelled or deleted."""
    client, logged = server.client.new_workspace(), len(server.log.read_text())
    client.set_secret("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
    yield client
    for task in client.get("/api/tasks", type="all", limit=1000)["tasks"]:
        if task["type"] != "repo-task":
            client.delete(f"/api/tasks/{task['id']}")
        elif task["state"] not in ("completed", "failed", "cancelled"):
            client.http.post(f"/api/tasks/{task['id']}/cancel")
    print(server.log.read_text()[logged:])
