"""Metrics, logs, retention, backups, and a Temporal behind TLS."""

import asyncio
import json
import ssl
import subprocess
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

import httpx
import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from optio.domain.errors import CannotStart
from optio.sandboxes.runner.relay import splice
from optio.settings import Settings
from optio.temporal.client import Temporal
from tests.support.certificates import certificate
from tests.support.server import OPTIO, running
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {
        "OPTIO_METRICS_LISTEN": f"127.0.0.1:{free_port()}",
        "OPTIO_LOG_FORMAT": "json",
        "OPTIO_LOG_LEVEL": "INFO",
        "OPTIO_LOG_RETENTION_DAYS": "7",
        "OPTIO_RUN_RETENTION_DAYS": "30",
        "OPTIO_RECONCILE_RESYNC_INTERVAL": "200",
        "OPTIO_ANTHROPIC_URL": "http://127.0.0.1:9",
    }
    with running(tmp_path_factory.mktemp("operated"), **settings) as server:
        yield server


def command(server, *arguments, code=0):
    ended = subprocess.run([OPTIO, *arguments], env=server.env, capture_output=True, text=True)
    assert (ended.returncode, "Traceback" in ended.stderr) == (code, False), ended.stderr
    return ended.stderr


def test_metrics_and_logs_tell_of_the_queue_and_of_each_run(server, optio, github):
    job = optio.define("echo up; sleep 60", maxConcurrent=1)
    first, _ = optio.run(job), optio.run(job)
    optio.wait_for_log(first, "up")
    optio.wait_for(optio.run(optio.define("exit 127")), "failed")
    optio.add_repo(github)

    text = httpx.get(f"http://{server.env['OPTIO_METRICS_LISTEN']}/metrics", trust_env=False).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    figures = {(each.name, each.labels.get("state")): each.value for each in samples}
    assert figures["optio_runs", "queued"] == figures["optio_slots_taken", None] == 1
    assert figures["optio_runs_ended_last_hour", "failed"] == 1
    assert figures["optio_queue_wait_seconds", None] > 0
    assert 0 < figures["optio_host_quota_remaining", None] < 5000

    lines = [json.loads(line) for line in server.log.read_text().splitlines() if line.startswith("{")]
    assert [line["message"] for line in lines if line.get("runId") == first][-1].startswith(
        "provisioning to running"
    )


def test_old_logs_go_and_then_old_runs_but_nothing_that_is_unfinished(server, optio):
    job = optio.define("echo done")
    ages = {optio.wait_for(optio.run(job), "completed")["id"]: days for days in (6, 8, 31)}
    recent, older, oldest = ages
    optio.wait_for_log(unfinished := optio.run(optio.define("echo up; sleep 60")), "up")
    with psycopg.connect(server.database_url) as db:
        db.execute("UPDATE runs SET created_at = now() - interval '1 year'")
        for run_id, days in ages.items():
            db.execute("UPDATE runs SET completed_at = now() - %s WHERE id = %s", [timedelta(days), run_id])
    until(lambda: optio.http.get(f"/api/tasks/{oldest}").status_code == 404 and not optio.logs(older))
    assert [optio.logs(each) for each in (recent, unfinished)] == [["done"], ["up"]]
    assert optio.task(job)["runCount"] == optio.get("/api/jobs/stats")["stats"]["completed"] == 2


def test_a_backup_of_a_running_install_is_restored_whole_and_carries_on(server, optio, github, tmp_path):
    optio.set_secret("WORD", "open sesame")
    job, repo = optio.define("echo $WORD | rev", secrets=["WORD"]), optio.add_repo(github)
    finished = optio.wait_for(optio.run(job), "completed")
    optio.wait_for(watched := optio.submit(repo, "touch a"), "pr_opened")
    file, data = tmp_path / "optio.backup", tmp_path / "new/data"
    command(server, "backup", file)
    assert file.stat().st_mode & 0o777 == 0o600
    assert "exists" in command(server, "backup", file, code=1)
    assert "already running" in command(server, "restore", file, code=1)
    (tmp_path / "cut").write_bytes(file.read_bytes()[:5000])
    assert "not a whole backup" in command(server, "restore", tmp_path / "cut", "--data", data, code=1)
    (tmp_path / "encryption-key").write_text("of an install whose database is elsewhere")
    assert "holds an Optio" in command(server, "restore", file, "--data", tmp_path, code=1)
    command(server, "restore", file, "--data", data)
    assert "holds an Optio" in command(server, "restore", file, "--data", data, code=1)

    with running(data.parent) as restored:
        again = type(optio)(restored.url, workspace=optio.headers["X-Workspace-Id"])
        assert again.task(finished["id"]) == optio.task(finished["id"])
        assert (
            again.logs(finished["id"])
            == again.logs(again.wait_for(again.run(job), "completed")["id"])
            == ["emases nepo"]
        )
        repo.merge(1)
        again.wait_for(watched, "completed")


@asynccontextmanager
async def behind_mutual_tls(address, folder):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
    context.verify_mode, context.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    context.set_alpn_protocols(["h2"])

    async def forward(*client):
        await splice(client, await asyncio.open_connection(*address.split(":")))

    front = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    yield f"127.0.0.1:{front.sockets[0].getsockname()[1]}"
    front.close()


async def test_temporal_is_reached_with_a_client_certificate_and_not_without(server, tmp_path):
    authority = certificate(tmp_path, "ca")
    certificate(tmp_path, "server", authority), certificate(tmp_path, "optio", authority)
    async with behind_mutual_tls(server.temporal_address, tmp_path) as address:
        known = {"temporal_address": address, "temporal_tls_ca": tmp_path / "ca.crt"}
        with pytest.raises(CannotStart, match="OPTIO_TEMPORAL_"):
            await Temporal.connect(Settings(**known), uuid4())
        own = {"temporal_tls_cert": tmp_path / "optio.crt", "temporal_tls_key": tmp_path / "optio.key"}
        temporal = await Temporal.connect(Settings(**known, **own), uuid4())
        assert await temporal.client.service_client.check_health()


def test_a_fault_in_optio_itself_fails_the_task_and_frees_its_slot(server, optio, github):
    repo, mirrors = optio.add_repo(github), server.data / "git"
    mirrors.rename(aside := mirrors.with_name("aside"))
    mirrors.touch()
    try:
        assert (
            "Optio itself failed" in optio.wait_for(optio.submit(repo, "touch a"), "failed")["errorMessage"]
        )
    finally:
        mirrors.unlink()
        aside.rename(mirrors)
