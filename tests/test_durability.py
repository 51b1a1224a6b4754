"""Nothing is lost or done twice, whichever process stops."""

import asyncio
import signal
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing
from uuid import uuid4

import psutil
import psycopg
import pytest
from temporalio.client import Client

from optio.services.execution.faults import MAX_TRIES
from tests.support.server import OPTIO, Server, processes_with, remove_sandboxes, running
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """An Optio that these tests may stop."""
    with running(tmp_path_factory.mktemp("own"), OPTIO_RECONCILE_RESYNC_INTERVAL="1000") as server:
        yield server


class Counter:
    """An agent that counts until the test signals it, so that any gap, repeat or restart shows."""

    def __init__(self, optio, repo):
        self.optio, self.marker = optio, uuid4().hex
        count = "i=0; while :; do echo $((i+=1)); sleep 0.02 & wait; done"
        script = f"trap 'touch a; exit 0' USR1; {count} # {self.marker}"
        self.task_id = optio.submit(repo, script)
        self.wait_for_more()
        self.process = min(processes_with(self.marker), key=psutil.Process.create_time)

    def wait_for_more(self):
        seen = len(self.optio.logs(self.task_id))
        until(lambda: len(self.optio.logs(self.task_id)) > seen + 5)

    def finish(self):
        self.wait_for_more()
        self.process.send_signal(signal.SIGUSR1)
        assert self.optio.wait_for(self.task_id, "pr_opened")["attempt"] == 1
        lines = self.optio.logs(self.task_id)
        assert lines == [str(number + 1) for number in range(len(lines))]


def child(server, name):
    return next(
        process for process in psutil.Process(server.process.pid).children() if name in process.name()
    )


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["redeployed", "killed"])
def test_the_same_agent_carries_on_across_a_restart(own, github, how):
    agent = Counter(own.client, own.client.add_repo(github))
    own.stop(how)
    own.start()
    agent.finish()


def test_a_stop_does_not_wait_for_a_host_that_hangs(own, github, monkeypatch):
    optio, asked, released = own.client, threading.Event(), threading.Event()
    repo, postgres = optio.add_repo(github), child(own, "postgres")
    task_id = optio.wait_for(optio.submit(repo, "touch a"), "pr_opened")["id"]

    class Requests(list):
        def append(self, request):
            if f"{repo.full_name}/pulls/1" in request.path:
                asked.set()
                released.wait()

    monkeypatch.setattr(github.server, "requests", Requests())
    try:
        until(asked.is_set)
        own.process.terminate()
        until(lambda: not postgres.is_running(), "the servers to stop", timeout=20)
    finally:
        released.set()
        own.process.wait(60)
        own.start()
    repo.merge(1)
    optio.wait_for(task_id, "completed")


def test_work_is_accepted_and_cancelled_while_temporal_is_down(own, github):
    optio, repo = own.client, own.client.add_repo(github)
    agent, temporal = Counter(optio, repo), child(own, "temporal")
    temporal.suspend()
    try:
        accepted = optio.submit(repo, "touch a")
        optio.post(f"/api/tasks/{agent.task_id}/cancel")
        until(lambda: not processes_with(agent.marker))
        assert optio.task(accepted)["prUrl"] is None
    finally:
        temporal.kill()  # and `optio up` starts it again
    optio.wait_for(accepted, "pr_opened")


def test_an_agent_outlasts_a_crash_of_postgresql(own, github):
    agent = Counter(own.client, own.client.add_repo(github))
    crashed = child(own, "postgres")
    crashed.send_signal(signal.SIGQUIT)
    until(lambda: not crashed.is_running())
    until(lambda: all(own.client.http.get("/api/health").is_success for _ in range(20)))
    agent.finish()


def test_an_agent_outlasts_a_database_that_turns_read_only_as_after_a_failover(own, github):
    agent = Counter(own.client, own.client.add_repo(github))

    def new_workspace():
        return own.client.http.post("/api/workspaces", json={"name": "new"}).status_code

    with psycopg.connect(own.database_url, autocommit=True) as database:
        database.execute("SET default_transaction_read_only = off")
        database.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        database.execute("SELECT pg_reload_conf()")
        until(lambda: own.log.read_text().count("run_agent will be tried again: cannot execute") >= MAX_TRIES)
        assert new_workspace() == 503
        database.execute("ALTER SYSTEM RESET default_transaction_read_only")
        database.execute("SELECT pg_reload_conf()")
    until(lambda: new_workspace() == 201)
    agent.finish()


def test_a_repo_task_whose_sandbox_dies_runs_again_and_a_script_with_effects_does_not(own, github):
    optio, marker = own.client, uuid4().hex
    script = f"echo started; sleep 600 # {marker}"
    task_id, run_id = optio.submit(optio.add_repo(github), script), optio.run(optio.define(script))
    for each in (task_id, run_id):
        optio.wait_for_log(each, "started")
    for process in processes_with(marker):
        next(parent for parent in process.parents() if parent.name() == "bwrap").kill()

    assert "effects" in optio.wait_for(run_id, "needs_attention")["errorMessage"]
    until(lambda: optio.logs(task_id) == ["started", "started"])
    assert optio.logs(run_id) == ["started"]
    optio.post(f"/api/tasks/{task_id}/cancel")


def test_a_terminated_workflow_comes_back_and_a_cancelled_one_cancels_its_task(own, github):
    agent = Counter(own.client, own.client.add_repo(github))

    def ask_temporal(action):
        async def ask():
            client = await Client.connect(own.temporal_address)
            return await action(client.get_workflow_handle(f"task-{agent.task_id}-1"))

        return asyncio.run(ask())

    first = ask_temporal(lambda workflow: workflow.describe())
    assert first.search_attributes["OptioTask"] == [agent.task_id]
    ask_temporal(lambda workflow: workflow.terminate())
    until(lambda: ask_temporal(lambda workflow: workflow.describe()).run_id != first.run_id)
    agent.wait_for_more()
    assert agent.process.is_running()

    ask_temporal(lambda workflow: workflow.cancel())
    own.client.wait_for(agent.task_id, "cancelled")
    until(lambda: not processes_with(agent.marker))


def test_workflows_come_back_that_temporal_has_lost_and_still_lists(own, github):
    """A server's list may be in a store of its own, such as Elasticsearch."""
    optio, repo = own.client, own.client.add_repo(github)
    watched = optio.wait_for(optio.submit(repo, "touch b"), "pr_opened")["id"]
    agent = Counter(optio, repo)
    own.stop()
    with closing(sqlite3.connect(own.data / "temporal" / "temporal.db")) as store, store:
        for table in "executions", "current_executions":
            store.execute(f"DELETE FROM {table} WHERE workflow_id LIKE 'task-%'")
    own.start()
    repo.merge(1)
    agent.finish()
    optio.wait_for(watched, "completed")


def test_the_same_agent_carries_on_when_one_of_two_workers_is_killed(own, github, tmp_path):
    url = own.database_url.removesuffix("/postgres")
    with psycopg.connect(own.database_url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE split")
    servers = {"OPTIO_DATABASE_URL": f"{url}/split", "OPTIO_TEMPORAL_ADDRESS": own.temporal_address}
    with ExitStack() as stack:
        stack.callback(remove_sandboxes, tmp_path / "data")
        api, first = (stack.enter_context(Server(tmp_path, part, **servers)) for part in ("api", "worker"))
        agent = Counter(api.client, api.client.add_repo(github))
        stack.enter_context(Server(tmp_path, "worker", **servers))
        first.stop(signal.SIGKILL)
        agent.finish()


def test_a_start_that_cannot_work_says_what_to_do(own, tmp_path):
    def refusal(**settings):
        ended = subprocess.run(
            [OPTIO, "up"], env=own.env | settings, capture_output=True, text=True, check=False
        )
        assert ended.returncode == 1
        assert "Traceback" not in ended.stderr
        return ended.stderr

    assert "--port" in refusal(OPTIO_DATA_DIR=str(tmp_path))
    assert "already running" in refusal(OPTIO_PORT=str(free_port()))
    own.stop()
    assert "nowhere" in refusal(OPTIO_TEMPORAL_NAMESPACE="nowhere")
    assert "not the one" in refusal(OPTIO_ENCRYPTION_KEY="0123456789abcdef" * 4)
    own.start()
