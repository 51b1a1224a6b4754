"""What an agent can reach, what it can leak, and what is left of it after a cancel."""

import json
from uuid import uuid4

from tests.support.server import ANTHROPIC_KEY, processes_with
from tests.support.waiting import until

CALL_MODEL = """
import json, os, sys, urllib.request
def call(text):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}
    url, key = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", os.environ["ANTHROPIC_API_KEY"]
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), {"x-api-key": key})).read()
"""


def test_cancel_ends_every_process_and_nothing_succeeds_afterwards(optio, github, model):
    marker = uuid4().hex
    stubborn = f"""{CALL_MODEL}
import signal, subprocess
def last_gasp(*_):
    try:
        call("late {marker}")
    except OSError as error:
        print("model refused", flush=True)
    print("push", subprocess.run("git push -q origin HEAD", shell=True, capture_output=True).returncode != 0)
signal.signal(signal.SIGTERM, last_gasp)
call("early {marker}")
print("calling", flush=True)
while True:
    signal.pause()
"""
    repo = optio.add_repo(github, {"child.py": stubborn})
    script = f"touch a; git add a; git commit -qm a; (setsid python3 -u child.py {marker} &); sleep 600"
    task_id = optio.submit(repo, script)
    optio.wait_for_log(task_id, "calling")
    assert processes_with(marker)

    assert optio.post(f"/api/tasks/{task_id}/cancel")["task"]["state"] == "cancelled"
    until(lambda: not processes_with(marker))
    until(lambda: optio.task(task_id)["worktreeState"] != "active")
    assert f"early {marker}" in model.log.read_text()
    assert f"late {marker}" not in model.log.read_text()
    assert repo.branches() == ["main"]
    assert optio.task(task_id)["state"] == "cancelled"


def test_no_secret_is_stored_streamed_or_exported(optio, github):
    secret, key = 'hunter2/"é"+hunter2', "-----BEGIN KEY-----\nMIIEvQIBADANBgkq\n-----END KEY-----\n"
    optio.set_secret("NPM_TOKEN", secret)
    optio.set_secret("DEPLOY_KEY", key)
    optio.set_secret("UNNAMED", "not for this repo")
    repo = optio.add_repo(github, secrets=["NPM_TOKEN", "DEPLOY_KEY"])
    script = """
        env; cat ~/.gitconfig; echo "UNNAMED is ${UNNAMED:-unset}"
        printf %s "${NPM_TOKEN%+*}"; sleep 0.2; echo "+${NPM_TOKEN#*+}"
        echo "Use $NPM_TOKEN" > "$OPTIO_PULL_REQUEST_FILE"; touch a; echo "Last: $NPM_TOKEN"
    """
    task_id = optio.submit(repo, script)
    with optio.socket(f"/ws/logs/{task_id}?after=0") as socket:
        frames = []
        while not frames or frames[-1].get("toState") != "pr_opened":
            frames.append(json.loads(socket.recv(60)))

    exports = [
        optio.http.get(f"/api/tasks/{task_id}/logs/export?format={form}").text
        for form in ("plaintext", "markdown")
    ]
    everything = str(
        [
            frames,
            exports,
            optio.task(task_id),
            optio.events(task_id),
            repo.pulls(),
            repo.log(repo.pulls()[0].branch),
        ]
    )
    for leak in ("hunter2", "MIIEvQ", "optio_run_", "not for this repo"):
        assert leak not in everything
    assert {"NPM_TOKEN=[redacted]", "[redacted]", "UNNAMED is unset"} <= set(optio.logs(task_id))


def test_a_sandbox_holds_no_key_and_reaches_none_of_optios_own_things(optio, github, server):
    other = optio.add_repo(github, {"needle": "from another repo"})
    optio.wait_for(optio.submit(other, "true"), "needs_attention")
    (server.folder / "home" / "diary").write_text("private")
    ports = [
        server.port,
        *(int((server.data / name / "port").read_text()) for name in ("temporal", "postgres")),
    ]
    private = [str(server.data), str(server.folder / "home" / "diary")]
    probe = f"""
import contextlib, glob, http.client, os, pathlib, socket, urllib.parse, base64
proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
credentials = base64.b64encode(f"{{proxy.username}}:{{proxy.password}}".encode()).decode()
headers = {{"Proxy-Authorization": f"Basic {{credentials}}"}}
for port in {ports}:
    print("direct", socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port)
    tunnel.request("CONNECT", f"localhost:{{port}}", headers=headers)
    print("proxied", tunnel.getresponse().status)
print("files", [os.path.exists(path) for path in {private}])
print("repos", len(glob.glob("/workspace/*.git")), glob.glob("/workspace/**/needle", recursive=True))
seen = b""
for path in [*glob.glob("/proc/*/environ"), os.path.expanduser("~/.gitconfig"), ".git/config"]:
    with contextlib.suppress(OSError):
        seen += pathlib.Path(path).read_bytes()
assert b"OPTIO_TASK_ID" in seen
print("keys", [key[::-1].encode() in seen for key in {[ANTHROPIC_KEY[::-1], github.token[::-1]]}])
"""
    task = optio.settled(
        optio.submit(optio.add_repo(github, {"probe.py": probe}), "python3 probe.py", maxRetries=0)
    )
    assert optio.logs(task["id"]) == [
        *["direct False", "proxied 403"] * 3,
        "files [False, False]",
        "repos 1 []",
        "keys [False, False]",
    ]


def test_tasks_that_share_a_sandbox_do_not_share_refs_config_or_hooks(optio, github):
    repo = optio.add_repo(github)
    first = optio.submit(
        repo, "git branch mine; git config a.b mine; touch .git/hooks/mine; echo set; sleep 600"
    )
    optio.wait_for_log(first, "set")
    second = optio.settled(
        optio.submit(repo, "(git branch -a; git config -l; ls .git/hooks) | grep -c mine; true")
    )
    assert second["containerId"] == optio.task(first)["containerId"]
    assert optio.logs(second["id"]) == ["0"]
