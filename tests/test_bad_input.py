"""Bodies, output and clients that would use up a careless server, and sockets that outlast their welcome."""

import json
from contextlib import ExitStack

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from tests.apps.support import Company
from tests.support.server import Client, stalled
from tests.support.waiting import until

MB = 1 << 20


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("/api/tasks", lambda: b'{"prompt": "\xff"}', 400, "not JSON"),
        ("/api/tasks", lambda: b'{"prompt": "\\ud800"}', 400, "not JSON"),
        ("/api/tasks", lambda: b"[" * 500_000, 400, "not JSON"),
        ("/api/tasks?q=%00", lambda: b"{}", 400, "NUL"),
        ("/api/tasks", lambda: (b" " * MB for _ in range(5)), 413, "4 MB"),
        ("/api/tables", lambda: b'{"\\u0000": 1}', 400, "NUL"),
        ("/api/tables", lambda: b"[" + b"[]," * MB + b"1]", 413, "1,000,000 values"),
        ("/api/tables", lambda: b'{"name": "' + b'\\",' * MB + b'"}', 400, "name"),
        ("/api/auth/api-keys", lambda: b'{"expiresAt": "9999-12-31T23:59:59-05:00"}', 400, "expiresAt"),
    ],
)
def test_a_bad_body_is_refused_with_its_fault(server, path, body, status, said):
    reply = server.client.http.post(path, content=body(), headers={"Content-Type": "application/json"})
    assert (reply.status_code, said in reply.json()["error"]) == (status, True), reply.text[:300]


def test_a_large_body_is_not_parsed_for_a_stranger(server):
    assert Client(server.url, None).http.post("/api/tables", content=b"[" * MB).status_code == 401


UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


@pytest.mark.slow
def test_huge_output_is_cut_and_clients_that_never_read_hold_little_of_it(optio, server):
    xs = "head -c {} /dev/zero | tr '\\0' x"
    script = f"{xs.format(50 * MB)}; echo; {xs.format(400 * 90_000)} | fold -w 90000; echo; echo end"
    run = optio.wait_for(optio.run(optio.define(script)), "completed")["id"]
    lines = optio.logs(run)
    assert [len(line) for line in lines] == [100_000, *[90_000] * 400, 3]
    page = optio.get(f"/api/tasks/{run}/logs", offset=5, limit=30, search="x")["logs"]
    assert [entry["seq"] for entry in page] == list(range(6, 36))

    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    with ExitStack() as clients:
        for _ in range(5):
            clients.enter_context(stalled(optio, server, f"/ws/logs/{run}?after=0", b"xxxx", **UPGRADE))
            clients.enter_context(stalled(optio, server, f"/api/tasks/{run}/logs/export", b"xxxx"))
        optio.logs(run)  # which takes longer than they need to fill their buffers
        assert process.memory_info().rss - before < 120 * MB  # ten copies of the log would be 360


def close_code(connection):
    with pytest.raises(ConnectionClosed) as closed:  # noqa: PT012 - frames may come first
        while True:
            connection.recv(10)
    return closed.value.rcvd.code


def test_a_socket_ends_with_its_key_or_its_members_access(optio):
    company, run = Company(optio), optio.run(optio.define("true"))
    bystander, person = optio.new_member("viewer"), company.person()
    key = person.post("/api/auth/api-keys", {"name": "spare"})
    holder = Client(optio.url, key["token"])
    by_ticket = Client(optio.url, holder.get("/api/auth/ws-token")["token"])
    with ExitStack() as stack:

        def opened(client, path="/ws/events"):
            connection = stack.enter_context(client.socket(path))
            connection.recv(10)
            return connection

        unaffected = opened(bystander)
        sockets = [opened(holder), opened(by_ticket, f"/ws/logs/{run}")]
        person.delete(f"/api/auth/api-keys/{key['tokenId']}")
        assert [close_code(each) for each in sockets] == [4401, 4401]

        for change, code in (({"status": "suspended"}, 4403), ({"appsOnly": True}, 4403), (None, 4401)):
            optio.patch(path := f"/api/members/{person.id}", {"status": "active", "appsOnly": False})
            connection = opened(person)
            optio.patch(path, change) if change else optio.delete(path)
            assert close_code(connection) == code

        later = optio.run(optio.define("true"))
        until(lambda: json.loads(unaffected.recv(10))["taskId"] == later)


def test_only_a_repo_task_takes_dependencies_and_every_task_is_listed(optio, github):
    company, job = Company(optio), optio.define("true")
    company.agent()
    company.publish()
    task, app_task = optio.submit(optio.add_repo(github), "true"), company.start()["id"]
    for other in (app_task, optio.run(job)):
        refusal = optio.post(f"/api/tasks/{other}/dependencies", {"dependsOnIds": [task]}, status=400)
        assert "Only a repo task" in refusal["error"]
    assert [each["id"] for each in optio.get("/api/tasks", type="all")["tasks"]] == [app_task, task, job]


def test_a_schema_that_would_take_for_ever_is_given_up(optio):
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
    job = optio.define("true", paramsSchema={"$ref": "#/$defs/0", "$defs": doubling})
    assert "paramsSchema took over 1 s" in optio.post(f"/api/tasks/{job}/runs", status=400)["error"]


def test_a_pattern_that_backtracks_is_given_up_once_for_all_of_a_blueprints_repos(optio, github):
    url, schema = optio.add_repo(github).url, {"properties": {"title": {"pattern": r"^(\w+\s?)*$"}}}
    repos = [f"{url}-{number}" for number in range(50)]
    blueprint = optio.define("true", type="repo-blueprint", repoUrls=repos, paramsSchema=schema)
    hook = optio.post(f"/api/tasks/{blueprint}/triggers", {"type": "webhook"})["trigger"]["config"]["path"]
    body = {"title": "Checkout fails for customers with two saved cards!"}
    assert "paramsSchema took over 1 s" in optio.post(f"/api/hooks/{hook}", body, status=400)["error"]
