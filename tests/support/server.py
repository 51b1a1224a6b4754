"""A real Optio in a process of its own, and a client for it."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import httpx
import psutil
from temporalio.client import Client as TemporalClient
from websockets.sync.client import connect

from optio.programs import Programs
from optio.sandboxes import open_sandboxes
from optio.settings import Settings
from tests.support.waiting import free_port, until

OPTIO = Path(sys.executable).with_name("optio")
TOKEN = "optio_pat_" + "7e57" * 16
ANTHROPIC_KEY = "sk-ant-made-up-for-tests-0123456789"
AT_REST = ("pr_opened", "needs_attention", "completed", "failed", "cancelled")
QUICK = {
    "OPTIO_RETRY_DELAY_MS": "50",
    "OPTIO_STOP_GRACE_MS": "500",
    "OPTIO_PR_WATCH_INTERVAL": "300",
    "OPTIO_CHECKS_SETTLE_MS": "500",
    "OPTIO_CHECKS_GRACE_MS": "4000",
    "OPTIO_MAX_CONCURRENT": "20",
    "OPTIO_MAX_WORKFLOW_CONCURRENT": "20",
}


def cleared_environment(home, **settings):
    """Only what it takes to find programs and to fetch them."""
    kept = ("SSL_CERT_FILE", "SSL_CERT_DIR", "OPTIO_CONDA_CHANNEL", "OPTIO_NPM_REGISTRY", "HTTPS_PROXY")
    env = {name: os.environ[name] for name in kept if name in os.environ}
    path = os.pathsep.join([str(Path(shutil.which("git")).parent), os.defpath])
    return env | {"PATH": path, "HOME": str(home), "OPTIO_CACHE_DIR": str(Settings().cache_dir)} | settings


class Client:
    """`get`, `post`, `patch` and `delete` assert success, or the `status` given, and return the JSON."""

    def __init__(self, url, token=TOKEN, workspace=None):
        self.url, self.token = url, token
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.headers |= {"X-Workspace-Id": workspace} if workspace else {}
        self.http = httpx.Client(
            base_url=url, headers=self.headers, timeout=30, trust_env=False, verify=False
        )

    def call(self, method, path, body=None, status=None, **options):
        reply = self.http.request(method, path, json=body, **options)
        assert reply.status_code == status if status else reply.is_success, (
            f"{reply.status_code} {reply.text}"
        )
        return reply.json() if reply.content else None

    def get(self, path, status=None, **params):
        return self.call("GET", path, status=status, params=params or None)

    def post(self, path, body=None, status=None, **options):
        return self.call("POST", path, body, status, **options)

    def patch(self, path, body, status=None):
        return self.call("PATCH", path, body, status)

    def delete(self, path, status=None):
        return self.call("DELETE", path, status=status)

    def socket(self, path):
        protocols = ["optio-ws-v1", *([f"optio-auth-{self.token}"] if self.token else [])]
        headers = {name: value for name, value in self.headers.items() if name != "Authorization"}
        url = self.url.replace("http", "ws", 1) + path
        return connect(url, subprotocols=protocols, additional_headers=headers, proxy=None, max_queue=None)

    def new_workspace(self):
        return Client(self.url, self.token, self.post("/api/workspaces", {"name": "test"})["workspace"]["id"])

    def new_member(self, role):
        return Client(self.url, self.post("/api/members", {"displayName": role, "role": role})["token"])

    def set_secret(self, name, value, **fields):
        return self.post("/api/secrets", {"name": name, "value": value, **fields})

    def add_repo(self, host, files=None, **settings):
        """A new repo on the host, added to Optio. Its id in Optio is `repo.id`."""
        repo = host.create_repo(files)
        self.set_secret(f"{host.platform.upper()}_TOKEN", host.token, scope=repo.url)
        added = self.post("/api/repos", {"repoUrl": repo.url, "gitPlatform": host.platform, **settings})
        repo.id = added["repo"]["id"]
        return repo

    def submit(self, repo, command=None, **fields):
        """Returns the task's id."""
        agent = {"agentType": "command", "command": command} if command else {}
        return self.post("/api/tasks", {"repoUrl": repo.url, "prompt": "Do it", **agent, **fields})["task"][
            "id"
        ]

    def define(self, command=None, **fields):
        """A standalone task. Returns its id."""
        agent = {"agentType": "command", "command": command} if command else {}
        body = {"type": "standalone", "name": uuid4().hex, "prompt": "Do it", **agent, **fields}
        return self.post("/api/tasks", body)["task"]["id"]

    def run(self, definition_id, **params):
        """Returns the run's id."""
        return self.post(f"/api/tasks/{definition_id}/runs", {"params": params})["runId"]

    def task(self, task_id):
        return self.get(f"/api/tasks/{task_id}")["task"]

    def logs(self, task_id):
        return [entry["content"] for entry in self.get(f"/api/tasks/{task_id}/logs/export")["logs"]]

    def events(self, task_id):
        return self.get(f"/api/tasks/{task_id}/events")["events"]

    def wait_for(self, task_id, *states, timeout=60):
        """The task, once it is in one of the states. Fails early if it has ended in another."""

        def arrived():
            task = self.task(task_id)
            is_over = task["state"] in ("completed", "cancelled") or (
                task["state"] == "failed" and not task["prUrl"]
            )
            assert task["state"] in states or not is_over, (
                task["state"],
                task["errorMessage"],
                self.logs(task_id),
            )
            return task if task["state"] in states else None

        try:
            return until(arrived, f"{states}", timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.task(task_id)}\n{self.logs(task_id)[-20:]}") from None

    def settled(self, task_id):
        return self.wait_for(task_id, *AT_REST)

    def wait_for_log(self, task_id, text):
        return until(lambda: next((line for line in self.logs(task_id) if text in line), None), text)


class Server:
    """`optio up`, `optio api` or `optio worker`, which a test may stop, kill and start again."""

    def __init__(self, folder, command="up", port=None, **settings):
        self.folder, self.command, self.port = folder, command, port or free_port()
        self.data, self.url = folder / "data", f"http://127.0.0.1:{self.port}"
        (folder / "home").mkdir(parents=True, exist_ok=True)
        # An operator's own login, which no call of Optio's may carry or trip over.
        (folder / "home/.netrc").write_text("default login operator password made-up\n")
        own = {"OPTIO_ADMIN_TOKEN": TOKEN, "OPTIO_DATA_DIR": str(self.data), "OPTIO_PORT": str(self.port)}
        self.env = cleared_environment(folder / "home", **QUICK | own | settings)
        self.log = folder / f"{command}-{self.port}.log"
        self.client, self.argv = Client(self.url), [OPTIO, command]

    @property
    def database_url(self):
        port, password = (
            (self.data / "postgres" / name).read_text().strip() for name in ("port", "password")
        )
        return f"postgresql://optio:{password}@127.0.0.1:{port}/postgres"

    @property
    def temporal_address(self):
        return f"127.0.0.1:{(self.data / 'temporal' / 'port').read_text().strip()}"

    def count_rings(self):
        """How often Temporal has rung a schedule, and been answered."""

        async def count():
            client = await TemporalClient.connect(self.temporal_address)
            return await client.count_workflows(
                "WorkflowType = 'FireSchedule' AND ExecutionStatus = 'Completed'"
            )

        return asyncio.run(count()).count

    def start(self):
        seen = self.log.read_text().count(" is ready") if self.log.exists() else 0
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.log.read_text().count(" is ready") > seen

        until(is_ready, f"optio {self.command}", timeout=600)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()
        print(self.log.read_text())


@contextmanager
def running(folder, **settings):
    """`optio up`. Sandboxes outlive it by design, so those that a failed test left are removed."""
    try:
        with Server(folder, **settings) as server:
            yield server
    finally:
        remove_sandboxes(folder / "data")


def remove_sandboxes(data):
    async def remove():
        settings = Settings(data_dir=data)
        sandboxes = open_sandboxes(settings, Programs(settings))
        for sandbox in await sandboxes.existing():
            await sandboxes.destroy(sandbox)

    asyncio.run(remove())


def stalled(client, server, path, opening, **headers):
    """A connection that has begun to receive an answer, and reads none of it."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", server.port))
    fields = "".join(f"{name}: {value}\r\n" for name, value in (client.headers | headers).items())
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: optio\r\n{fields}\r\n".encode())
    until(lambda: opening in connection.recv(4096, socket.MSG_PEEK), "the answer's start")
    return connection


def processes_with(marker):
    """Live processes whose command line holds the marker, which the test made up."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if marker in " ".join(process.cmdline()):
                found.append(process)
    return found


@contextmanager
def scripted_model(log):
    """Yields its URL."""
    script = Path(__file__).with_name("scripted_model.py")
    with subprocess.Popen([sys.executable, script, "--log", log], stdout=subprocess.PIPE, text=True) as model:
        try:
            yield model.stdout.readline().strip()
        finally:
            model.kill()
