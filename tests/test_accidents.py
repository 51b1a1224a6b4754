"""Operators' accidents that need a server of their own. The others are in test_durability.py."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.server import OPTIO, Server, running
from tests.support.waiting import until
from tests.test_durability import Counter, child

pytestmark = pytest.mark.slow

SOON = {"OPTIO_RECONCILE_RESYNC_INTERVAL": "1000", "OPTIO_HEALTH_CHECK_INTERVAL": "1000"}


def test_losing_temporals_store_loses_no_task_and_no_schedule(tmp_path, github):
    with running(tmp_path, **SOON) as server:
        optio, repo = server.client, server.client.add_repo(github)
        optio.wait_for(watched := optio.submit(repo, "touch b"), "pr_opened")
        agent, job = Counter(optio, repo), optio.define("true")
        optio.post(
            f"/api/tasks/{job}/triggers", {"type": "schedule", "config": {"cronExpression": "* * * * * *"}}
        )
        until(lambda: schedules(server))

        for path in (server.data / "temporal").glob("temporal.db*"):
            path.unlink()
        child(server, "temporal").kill()

        agent.finish()
        repo.merge(1)
        optio.wait_for(watched, "completed")
        until(lambda: schedules(server))


def test_the_log_stays_json_while_temporal_is_lost(tmp_path):
    with running(tmp_path, OPTIO_LOG_FORMAT="json") as server:
        began = len(server.log.read_text())

        def complains_of_the_loss():
            with suppress(psutil.Error, StopIteration):  # it is being started again
                child(server, "temporal").kill()
            return "temporalio" in server.log.read_text()[began:]

        until(complains_of_the_loss, timeout=60)
    loggers = [json.loads(line)["logger"] for line in server.log.read_text()[began:].splitlines()]
    assert any(name.startswith("temporalio.core") for name in loggers)


def schedules(server):
    command = [child(server, "temporal").exe(), "schedule", "list", "--address", server.temporal_address]
    return subprocess.run(command, env={"HOME": server.folder}, capture_output=True, text=True).stdout.strip()


def test_a_full_disk_refuses_new_work_and_all_goes_on_once_there_is_room(tmp_path, github):
    server = Server(tmp_path, **SOON)
    server.data.mkdir()
    on_a_small_disk = f'mount -t tmpfs -o size=300m small "$OPTIO_DATA_DIR" && exec {OPTIO} up'
    server.argv = [shutil.which("unshare"), "--map-root-user", "--mount", "sh", "-c", on_a_small_disk]
    with server:
        optio, accepted = server.client, []
        agent, job = Counter(optio, optio.add_repo(github)), optio.define("echo done", repeatable=True)
        filler = Path(f"/proc/{server.process.pid}/root{server.data}/filler")

        def is_refused():
            fill(filler)
            reply = optio.http.post(
                f"/api/tasks/{job}/runs", json={"params": {"padding": os.urandom(20_000).hex()}}
            )
            accepted.extend([reply.json()["runId"]] if reply.is_success else [])
            return reply.is_error and reply

        refusal = until(is_refused)
        assert (refusal.status_code, "disk" in refusal.text) == (503, True)
        until(lambda: "No space left" in server.log.read_text())
        filler.unlink()

        until(lambda: all(optio.http.get("/api/health").is_success for _ in range(20)))
        agent.finish()
        for run_id in [*accepted, optio.run(job)]:
            optio.wait_for(run_id, "completed")


def fill(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
