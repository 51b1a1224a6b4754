import asyncio
import gzip
import json
from contextlib import ExitStack

import psycopg
import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from optio.programs import Programs
from optio.server.embedded import postgres
from optio.server.parts.worker import WORKFLOWS
from optio.settings import Settings
from tests.support.server import Server, remove_sandboxes
from tests.upgrade import ENCRYPTION_KEY, RELEASES

pytestmark = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)

OF_THE_LAST_WEEK = "recentStats"


def load(release, name):
    return json.loads(gzip.decompress((release / f"{name}.json.gz").read_bytes()))


def limited_to(old, new):
    """Without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {
            name: item if name == OF_THE_LAST_WEEK else limited_to(item, new[name])
            for name, item in old.items()
            if name in new
        }
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(limited_to, old, new))
    return new


async def test_its_workflows_replay(release):
    histories = load(release, "histories")
    assert {name.partition("-")[0] for name in histories} >= {
        "RepoTask",
        "StandaloneRun",
        "AppTask",
        "FireSchedule",
    }
    replayer = Replayer(workflows=WORKFLOWS, workflow_runner=UnsandboxedWorkflowRunner())
    for name, history in histories.items():
        await replayer.replay_workflow(WorkflowHistory.from_json(name, history))


def test_its_database_opens_whole_and_its_tasks_still_run(release, server, tmp_path):
    name = f"release_{release.name.replace('.', '_')}"
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    url = server.database_url.removesuffix("postgres") + name
    asyncio.run(postgres.run_client(Programs(Settings()), url, "pg_restore", str(release / "database.dump")))
    settings = {
        "OPTIO_DATABASE_URL": url,
        "OPTIO_TEMPORAL_ADDRESS": server.temporal_address,
        "OPTIO_ENCRYPTION_KEY": ENCRYPTION_KEY,
    }
    with ExitStack() as stack:
        stack.callback(remove_sandboxes, tmp_path / "data")
        optio = stack.enter_context(Server(tmp_path, **settings)).client
        for path, answer in load(release, "answers").items():
            assert limited_to(answer, optio.get(path)) == answer, path
        [job] = optio.get("/api/jobs")["workflows"]
        assert optio.wait_for(optio.run(job["id"]), "completed")["resultSummary"] == "emases nepo"
