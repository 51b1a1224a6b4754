"""The command line by itself, and against a stand-in for what a real server cannot do on cue."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from websockets.sync.server import serve

from tests.support.waiting import free_port

OPTIO = Path(sys.executable).with_name("optio")
TASK = "0123abcd-0000-4000-8000-000000000000"


@pytest.fixture
def optio(tmp_path):
    def run(*argv, **env):
        env = {"HOME": str(tmp_path), "OPTIO_DATA_DIR": str(tmp_path), **env}
        return subprocess.run([OPTIO, *argv], env=env, input="", capture_output=True, text=True)

    return run


class StandIn:
    """Knows one task. Each socket gets the next list of frames, and is then closed as in a restart."""

    def __init__(self):
        self.sockets, self.requests = [], []

    def answer(self, connection, request):
        self.requests.append(request)
        if request.path.startswith("/api/"):
            return connection.respond(200, json.dumps({"tasks": [{"id": TASK}], "hasMore": False}))
        return None

    def stream(self, connection):
        for frame in self.sockets.pop(0):
            connection.send(json.dumps(frame))
        connection.close(1012)


@pytest.fixture
def stand_in():
    stand_in = StandIn()
    with serve(stand_in.stream, "127.0.0.1", 0, process_request=stand_in.answer) as server:
        stand_in.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield stand_in


def log(seq, content):
    return {"type": "task:log", "seq": seq, "content": content}


def state(name):
    return {"type": "task:state_changed", "toState": name}


def test_following_goes_on_from_the_last_line_after_a_drop(optio, stand_in):
    stand_in.sockets = [
        [log(1, "one"), log(2, "two"), state("running")],
        [state("running"), log(3, "three"), state("pr_opened")],
    ]
    result = optio("logs", TASK[:8], "-f", "--server", stand_in.url)
    assert (result.returncode, result.stdout) == (0, "one\ntwo\nthree\n")
    assert result.stderr.count("[running]") == 1
    assert [r.path for r in stand_in.requests[1:]] == [f"/ws/logs/{TASK}?after={seq}" for seq in (0, 2)]


def test_an_agents_text_cannot_steer_the_terminal(optio, stand_in):
    stand_in.sockets = [[log(1, "[red]a[/red] \x1b[2Jb\x1b]0;title\x07\r c"), state("completed")]]
    assert optio("logs", TASK, "-f", "--server", stand_in.url).stdout == "[red]a[/red] b c\n"


@pytest.mark.parametrize(("same_server", "sent"), [(True, "Bearer stored"), (False, None)])
def test_the_stored_token_goes_only_to_its_own_server(optio, stand_in, tmp_path, same_server, sent):
    stored = stand_in.url if same_server else f"http://127.0.0.1:{free_port()}"
    (tmp_path / "client.json").write_text(json.dumps({"server": stored, "token": "stored"}))
    assert optio("ls", "--json", "--server", f"{stand_in.url}/").returncode == 0
    assert stand_in.requests[0].headers.get("Authorization") == sent


def test_an_unreachable_server_says_to_start_one(optio):
    result = optio("ls", "--server", f"127.0.0.1:{free_port()}")
    assert result.returncode == 4
    assert "Run `optio up`" in result.stderr


@pytest.mark.parametrize(
    ("argv", "env", "code", "message"),
    [
        (["up"], {"OPTIO_MAX_CONCURRENT": "0"}, 1, "OPTIO_MAX_CONCURRENT: "),
        (["api"], {"API_PORT": "many"}, 1, "API_PORT: "),
        (["worker", "--sandbox", "docker"], {}, 1, "--sandbox: "),
        (["ls", "--server", "ftp://host"], {}, 5, "not a server's address"),
        (["run", "nonsense", "Fix it"], {}, 5, "not a repo's address"),
        (["run", "o/r", "Fix it", "--agent", "claude-code", "--command", "true"], {}, 5, "cannot go with"),
        (["cancel", "../repos"], {}, 5, "not a task's id"),
        (["secret", "set", "KEY", "--from-env"], {}, 5, "KEY is not set"),
        (["secret", "set", "KEY"], {}, 5, "No value came on stdin"),
    ],
)
def test_bad_input_gets_one_message(optio, argv, env, code, message):
    result = optio(*argv, OPTIO_SERVER=f"127.0.0.1:{free_port()}", **env)
    assert result.returncode == code
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_client_commands_load_none_of_the_servers_libraries(optio, stand_in):
    imports = optio("ls", "--json", "--server", stand_in.url, PYTHONPROFILEIMPORTTIME="1").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "optio.cli.client" in loaded
    assert not loaded & {"fastapi", "sqlalchemy", "aiohttp", "rich", "asyncio", "optio.settings"}
