"""The API's conventions: access, input, repeats, lists, logs and sockets."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine
from websockets.exceptions import ConnectionClosed

from optio.db.tables import Run
from tests.support.server import Client


@pytest.fixture
def repo(optio, github):
    return optio.add_repo(github)


def close_code(client, path):
    with client.socket(path) as socket, pytest.raises(ConnectionClosed) as closed:
        socket.recv(10)
    return closed.value.rcvd.code


def test_each_role_can_do_only_its_own_part(optio, server, repo):
    task_id, new = (
        optio.submit(repo, "true"),
        {"repoUrl": repo.url, "prompt": "x", "agentType": "command", "command": ":"},
    )
    nobody, viewer, member = Client(server.url, None), optio.new_member("viewer"), optio.new_member("member")
    outsider = server.client.new_workspace()

    assert nobody.get("/api/health")["healthy"]
    nobody.get("/api/tasks", status=401)
    Client(server.url, "optio_pat_wrong").get("/api/tasks", status=401)
    assert viewer.get("/api/auth/me")["user"]["workspaceRole"] == "viewer"
    assert viewer.task(task_id)["id"] == task_id
    viewer.post("/api/tasks", new, status=403)
    viewer.post(f"/api/tasks/{task_id}/cancel", status=403)
    member.post("/api/tasks", new, status=201)
    member.post("/api/secrets", {"name": "A", "value": "b"}, status=403)
    member.patch(f"/api/repos/{repo.id}", {"autoMerge": True}, status=403)
    member.post("/api/members", {"displayName": "x"}, status=403)
    for path in ("", "/logs", "/logs/export", "/events"):
        outsider.get(f"/api/tasks/{task_id}{path}", status=404)
    outsider.post(f"/api/tasks/{task_id}/cancel", status=404)
    outsider.get(f"/api/repos/{repo.id}", status=404)
    assert outsider.get("/api/tasks")["tasks"] == []
    assert close_code(nobody, f"/ws/logs/{task_id}") == 4401
    assert close_code(outsider, f"/ws/logs/{task_id}") == 4403
    assert close_code(optio, "/ws/logs/nonsense") == 4404


def test_keys_tickets_and_cookies(optio, server):
    member = optio.new_member("member")
    issued = member.post("/api/auth/api-keys", {"name": "laptop"}, status=201)
    laptop = Client(server.url, issued["token"])
    assert issued["token"] not in str(laptop.get("/api/auth/api-keys"))

    browser = Client(server.url, None)
    assert browser.http.get("/sign-in", params={"token": issued["token"]}).status_code == 303
    browser.get("/api/tasks")
    browser.post("/api/tasks/bulk/cancel-active", status=403, headers={"Origin": "http://elsewhere.example"})

    ticket = Client(server.url, laptop.get("/api/auth/ws-token")["token"])
    ticket.get("/api/tasks", status=401)
    assert [close_code(ticket, "/ws/logs/none") for _ in range(2)] == [4404, 4401]
    member.delete(f"/api/auth/api-keys/{issued['tokenId']}")
    laptop.get("/api/tasks", status=401)
    browser.get("/api/tasks", status=401)
    optio.delete(f"/api/members/{member.get('/api/auth/me')['user']['id']}")
    member.get("/api/tasks", status=401)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"repoUrl": "not a url"}, "repoUrl"),
        ({"prompt": " "}, "prompt"),
        ({"prompt": "a\0b"}, "NUL"),
        ({"repoBranch": "--upload-pack=x"}, "repoBranch"),
        ({"priority": 0}, "priority"),
        ({"agentType": "openclaw"}, "agentType"),
        ({"agentType": "command"}, "`command` field"),
        ({"budgetUsd": "-1"}, "budgetUsd"),
        ({"type": "other"}, "type"),
        ({"metadata": json.loads('{"a":' * 40 + "1" + "}" * 40)}, "nest"),
    ],
)
def test_bad_input_is_a_400_that_names_it(optio, fields, named):
    assert named in optio.post("/api/tasks", {"repoUrl": "a/b", "prompt": "x", **fields}, status=400)["error"]


def test_a_repeated_request_starts_one_task(optio, repo):
    body = {"repoUrl": repo.url, "prompt": "x", "agentType": "command", "command": "true"}
    key = {"Idempotency-Key": repo.url}
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: optio.post("/api/tasks", body, 201, headers=key), range(8)))
    assert all(answer == answers[0] for answer in answers)
    assert len(optio.get("/api/tasks")["tasks"]) == 1
    optio.post("/api/tasks", body | {"prompt": "y"}, status=409, headers=key)


def test_lists_page_and_filter(optio, repo):
    ids = [optio.submit(repo, "exit 1", title=title, maxRetries=0) for title in ("100% Été", "b", "c")][::-1]
    for task_id in ids:
        optio.wait_for(task_id, "failed")

    def found(path, **query):
        return [task["id"] for task in optio.get(f"/api/tasks{path}", **query)["tasks"]]

    assert found("", limit=1, offset=1) == ids[1:2]
    assert found("", state="running") == found("", since="2999-01-01") == found("/search", q="1_0") == []
    assert found("/search", q="0% éTÉ", repoUrl=f"{repo.url.upper()}.git/") == ids[2:]
    assert found("/search", idPrefix=ids[0][:10]) == ids[:1]
    page = optio.get("/api/tasks/search", limit=2)
    assert page["hasMore"]
    assert found("/search", cursor=page["nextCursor"]) == ids[2:]
    optio.get("/api/tasks/search", status=400, cursor="x")
    optio.post(f"/api/tasks/{ids[0]}/cancel", status=409, headers={"Content-Type": "application/json"})
    assert optio.post("/api/tasks/bulk/retry-failed") == {"retried": 3, "total": 3}
    assert optio.wait_for(ids[0], "failed")["attempt"] == 2


def test_logs_are_paged_searched_streamed_and_exported_as_text(optio, repo):
    with optio.socket("/ws/events") as workspace:
        script = r"seq 1200; printf 'Nul\0 \033[31mRed\033[0m \377\n```\nno newline'"
        task_id = optio.wait_for(optio.submit(repo, script), "needs_attention")["id"]
        while (event := json.loads(workspace.recv(10))).get("toState") != "needs_attention":
            assert event["taskId"] == task_id

    def contents(**query):
        return [entry["content"] for entry in optio.get(f"/api/tasks/{task_id}/logs", **query)["logs"]]

    assert contents(offset=499, limit=502) == [str(number) for number in range(500, 1002)]
    assert contents(after=1200) == ["Nul Red \ufffd", "```", "no newline"]
    assert (contents(search="NUL r"), contents(type="error")) == (["Nul Red \ufffd"], [])
    export = optio.http.get(f"/api/tasks/{task_id}/logs/export?format=markdown")
    assert f"task-{task_id}-logs.md" in export.headers["content-disposition"]
    assert "````\n```\n````" in export.text

    stored = optio.get(f"/api/tasks/{task_id}/logs", after=1153)["logs"]
    with optio.socket(f"/ws/logs/{task_id}") as socket:
        assert socket.subprotocol == "optio-ws-v1"
        *replayed, standing = (json.loads(socket.recv(10)) for _ in range(51))
    assert replayed == [entry | {"type": "task:log", "catchUp": True} for entry in stored]
    assert standing["toState"] == "needs_attention"


def test_a_silent_agent_is_shown_as_stalled_until_it_speaks(optio, github):
    repo = optio.add_repo(github, stallThresholdMs=300)
    script = (
        "echo thinking; until git ls-remote origin go | grep -q go; do sleep 0.05; done; echo back; sleep 600"
    )
    with optio.socket(f"/ws/logs/{optio.submit(repo, script)}") as socket:
        frames = (json.loads(text) for text in socket)
        stalled = next(frame for frame in frames if frame["type"] == "task:stalled")
        assert optio.get("/api/tasks")["tasks"][0]["isStalled"]
        repo.commit("go", {"go": ""})
        assert (
            next(frame for frame in frames if frame["type"] == "task:recovered")["taskId"]
            == stalled["taskId"]
        )


def test_repos_take_their_hosts_default_branch_and_refuse_what_optio_would_ignore(optio, github):
    repo = github.create_repo(default_branch="trunk")
    optio.set_secret("GITHUB_TOKEN", f" {github.token}\r\n", scope=repo.url)
    added = optio.post("/api/repos", {"repoUrl": f"{repo.url}.git/"}, status=201)["repo"]
    assert (added["repoUrl"], added["defaultBranch"], added["isPrivate"]) == (repo.url, "trunk", True)
    optio.post("/api/repos", {"repoUrl": repo.url}, status=409)

    path = f"/api/repos/{added['id']}"
    for patch in ({"dockerInDocker": True}, {"secrets": ["GITHUB_TOKEN"]}, {"maxConcurrentTasks": 51}):
        assert next(iter(patch)) in optio.patch(path, patch, status=400)["error"]
    assert optio.patch(path, added | {"autoMerge": True})["repo"]["autoMerge"]
    optio.delete(path, status=204)
    assert (
        optio.wait_for(optio.submit(optio.add_repo(github), "true"), "needs_attention")["repoBranch"]
        == "main"
    )


@pytest.mark.filterwarnings("ignore:Did not recognize type 'xid8'")
def test_the_database_matches_the_tables_and_holds_no_secret_in_the_clear(optio, server):
    optio.set_secret("PASSWORD", "correct horse battery")
    assert "horse" not in str(optio.get("/api/secrets"))
    with psycopg.connect(server.database_url) as connection:
        rows = connection.execute("SELECT * FROM secrets WHERE name = 'PASSWORD'").fetchall()
    assert rows
    assert "horse" not in str(rows)
    with create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(server.database_url)
    ).connect() as db:
        assert compare_metadata(MigrationContext.configure(db), Run.metadata) == []


def test_the_api_describes_itself_with_no_script_from_elsewhere(server):
    assert "/api/tasks/{task_id}/cancel" in server.client.get("/openapi.json")["paths"]
    assert "https://" not in server.client.http.get("/docs").text
