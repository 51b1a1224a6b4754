"""Keeps what this release stores: a small database, what the API says of it, and its workflows' histories."""

import asyncio
import gzip
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from temporalio.client import Client

from optio.programs import Programs
from optio.server.embedded import postgres
from optio.settings import Settings
from tests.apps.support import Company
from tests.support.hosts import fake_github
from tests.support.server import running
from tests.support.waiting import until
from tests.test_pull_loop import see_it_through
from tests.upgrade import ENCRYPTION_KEY, RELEASES


def use(server, github):
    """Returns the paths that show what was stored."""
    optio = server.client
    see_it_through(optio, github, has_webhook=False)
    repo = optio.add_repo(github)
    optio.wait_for(optio.submit(repo, "touch open"), "pr_opened")
    optio.wait_for_log(cancelled := optio.submit(repo, "echo up; sleep 60"), "up")
    optio.post(f"/api/tasks/{cancelled}/cancel")
    optio.post(f"/api/tasks/{cancelled}/comments", {"content": "Not now"})

    optio.set_secret("WORD", "open sesame")
    job = optio.define("echo $WORD | rev", name="reverse", secrets=["WORD"])
    ticks = {"type": "schedule", "config": {"cronExpression": "* * * * * *"}}
    trigger = optio.post(f"/api/tasks/{job}/triggers", ticks)["trigger"]["id"]
    until(lambda: optio.get(f"/api/tasks/{job}/runs", state="completed")["runs"] and server.count_rings())
    optio.patch(f"/api/tasks/{job}/triggers/{trigger}", {"enabled": False})
    optio.post(f"/api/tasks/{job}/triggers", {"type": "webhook", "config": {"path": "reverse"}})
    optio.post(
        "/api/tasks",
        {"type": "repo-blueprint", "name": "tidy", "title": "Tidy", "prompt": "Tidy", "repoUrl": repo.url},
    )
    optio.call("PUT", "/api/budgets", {"monthlyUsd": 100})

    company = Company(optio)
    company.agent("echo Which printer?")
    company.publish()
    company.once(company.start(), "needs_review")

    def settled():
        runs = optio.get("/api/tasks", type="run")["tasks"]
        return all(run["state"] not in ("queued", "provisioning", "running") for run in runs) and runs

    runs = [f"/api/tasks/{run['id']}" for run in until(settled) if run["state"] != "pr_opened"]
    lists = [
        "repos",
        "secrets",
        "jobs",
        "task-configs",
        "members",
        "agents",
        "audit",
        "apps/desk",
        "apps/desk/tasks",
        "tasks/stats",
    ]
    return [
        *(f"{run}{part}" for run in runs for part in ("", "/logs", "/activity")),
        *(f"/api/{name}" for name in [*lists, f"tasks/{job}/triggers", f"tables/tickets/rows/{company.row}"]),
    ]


async def histories(address):
    """The longest of each workflow, for each way that it stands or ended."""
    client, longest = await Client.connect(address), {}
    async for found in client.list_workflows():
        history = await client.get_workflow_handle(found.id, run_id=found.run_id).fetch_history()
        name = f"{found.workflow_type}-{found.status.name.lower()}"
        longest[name] = max(longest.get(name, history), history, key=lambda each: len(each.events))
    return {name: history.to_json_dict() for name, history in longest.items()}


def anonymous(value):
    """Without the name of the machine that recorded it."""
    if isinstance(value, dict):
        unnamed = {"identity": "", "taskQueue": {"name": "optio"}}
        return {name: unnamed.get(name, anonymous(item)) for name, item in value.items()}
    return list(map(anonymous, value)) if isinstance(value, list) else value


def main():
    (release := RELEASES / version("optio")).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        fake_github(Path(folder, "github")) as github,
        running(Path(folder), OPTIO_ENCRYPTION_KEY=ENCRYPTION_KEY) as server,
    ):
        answers = {path: server.client.get(path) for path in use(server, github)}
        recorded = anonymous(asyncio.run(histories(server.temporal_address)))
        dumping = ["pg_dump", "--format=custom", f"--file={release / 'database.dump'}"]
        asyncio.run(postgres.run_client(Programs(Settings()), server.database_url, *dumping))
    for name, content in ("answers", answers), ("histories", recorded):
        (release / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))


if __name__ == "__main__":
    main()
