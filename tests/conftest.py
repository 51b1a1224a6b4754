"""Real servers, started once for each test process. Tests keep apart by workspace."""

import subprocess
from types import SimpleNamespace

import pytest

from tests.support.hosts import fake_github, real_gitea
from tests.support.server import ANTHROPIC_KEY, OPTIO, cleared_environment, running, scripted_model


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
        if task["type"] not in ("repo-task", "app-task"):
            client.delete(f"/api/tasks/{task['id']}")
        elif task["state"] not in ("completed", "failed", "cancelled"):
            client.http.post(f"/api/tasks/{task['id']}/cancel")
    print(server.log.read_text()[logged:])


@pytest.fixture
def cli(optio, tmp_path):
    """Runs `optio` as an admin of the test's workspace. With `code=None`, any failure is expected."""
    env = cleared_environment(tmp_path, OPTIO_SERVER=optio.url, OPTIO_TOKEN=optio.new_member("admin").token)

    def run(*arguments, code=0, stdin="", **more):
        ended = subprocess.run(
            [OPTIO, *arguments], env=env | more, input=stdin, capture_output=True, text=True
        )
        assert ended.returncode != 0 if code is None else ended.returncode == code, (
            ended.stdout + ended.stderr
        )
        assert "Traceback" not in ended.stderr
        return ended

    return run
