"""`optio demo`: a whole install and a git host, and a user who hands them a repo task and an app task."""

import asyncio
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from optio.cli import repos, secrets, tasks
from optio.cli.client import Client
from optio.cli.follow import follow
from optio.cli.output import note, say
from optio.domain.errors import CannotStart, Invalid
from optio.programs import Programs
from optio.sandboxes import open_sandboxes
from optio.server.demo import desk, sample
from optio.server.demo.checks import check_pulls
from optio.server.demo.repo import sample_repo
from optio.server.embedded import Gitea, run_gitea
from optio.server.embedded.ports import free_port, is_free
from optio.server.up import Running, serve
from optio.settings import Settings

MODEL_KEY = "ANTHROPIC_API_KEY"
BUDGET_USD = "2"

OWN_SETTINGS = {
    "database_url": None,
    "temporal_address": None,
    "temporal_namespace": "default",
    # The host and its one check are close by and quick.
    "pr_watch_interval": 500,
    "checks_settle_ms": 1000,
}


def run_demo(settings: Settings, data: Path | None, agent: str, *, then_exit: bool) -> int:
    if agent not in ("command", "claude-code"):
        raise Invalid("--agent must be command or claude-code.")
    if agent == "claude-code" and not os.environ.get(MODEL_KEY, "").strip():
        raise Invalid(f"--agent claude-code needs {MODEL_KEY} in the environment.")
    with ExitStack() as cleanup:
        folder = data or Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="optio-demo-")))
        settings = settings.model_copy(update={**OWN_SETTINGS, "data_dir": folder.expanduser().resolve()})
        if "port" not in settings.model_fields_set and not is_free(settings.port):
            settings.port = free_port()
        _settle_isolation(settings, agent)
        if not data:
            cleanup.callback(lambda: asyncio.run(_destroy_sandboxes(settings)))
        demo = Demo(agent, then_exit)
        return serve(settings, demo.run) or int(then_exit and not demo.completed)


@dataclass
class Demo:
    agent: str
    then_exit: bool
    completed: bool = False

    async def run(self, running: Running) -> int:
        folder, programs = running.settings.data_dir / "demo", running.programs
        for_checks = open_sandboxes(running.settings.model_copy(update={"data_dir": folder}), programs)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(for_checks.close)
            gitea = await stack.enter_async_context(run_gitea(programs, folder / "gitea"))
            repo = await stack.enter_async_context(sample_repo(gitea))
            jobs = [
                asyncio.create_task(self._visit(running, gitea, repo.url)),
                asyncio.create_task(check_pulls(repo, for_checks, note)),
            ]
            try:
                await next(asyncio.as_completed(jobs))
            finally:
                for job in jobs:
                    job.cancel()
                await asyncio.wait(jobs)
        return int(not self.completed)

    async def _visit(self, running: Running, gitea: Gitea, repo: str) -> None:
        client = Client(running.url, running.token)
        note(f"\nThe sample repo has a failing test: {repo}")
        task_id = await asyncio.to_thread(self._submit, client, gitea, repo)
        state = await follow(client, task_id, tasks.say_entry, until_merged=True)
        task = (await asyncio.to_thread(client.get, f"/api/tasks/{task_id}"))["task"]
        if task["prState"] == "merged":
            note("[merged]")
        is_fixed = tasks.report(task, state)
        slug, is_drafted = await _visit_desk(client)
        self.completed = is_fixed and is_drafted
        if not self.then_exit:
            say(_tour(running, gitea, task_id, slug))
            await asyncio.Event().wait()

    def _submit(self, client: Client, gitea: Gitea, repo: str) -> str:
        # Scoped to the repo, so that they replace nothing in a data folder that was in use before.
        secrets.store(client, "GITEA_TOKEN", gitea.token, repo)
        repos.register(client, repo, gitPlatform="gitea", autoResume=True)
        if scripted := self.agent == "command":
            note("The agent is a shell script, not a model. It spends no money.\n")
        else:
            secrets.store(client, MODEL_KEY, os.environ[MODEL_KEY], repo)
            note(f"The agent is Claude Code. It spends money on your key, with a budget of ${BUDGET_USD}.\n")
        reply = client.post(
            "/api/tasks",
            repoUrl=repo,
            title=sample.TITLE,
            prompt=sample.PROMPT,
            agentType=self.agent,
            command=sample.SCRIPT if scripted else None,
            budgetUsd=None if scripted else BUDGET_USD,
            autoMerge=True,
        )
        return str(reply["task"]["id"])


async def _visit_desk(client: Client) -> tuple[str, bool]:
    """The app's slug, and whether its agent drafted a reply."""
    note("\nThe sample app is a support desk. Its agent is a script too, and is handed a ticket.")
    names = await asyncio.to_thread(_set_up_desk, client)
    rows = f"/api/tables/{names.table}/rows"
    newest = [{"field": "number", "direction": "desc"}]
    row_id = (await asyncio.to_thread(client.post, f"{rows}/query", orderBy=newest, limit=1))["rows"][0]["id"]
    asked = {"template": desk.TEMPLATE, "rowId": row_id, "inputs": {"tone": "friendly"}}
    task = await asyncio.to_thread(client.post, f"/api/apps/{names.slug}/tasks", **asked)
    state = await follow(client, task["id"], tasks.say_entry, until_merged=False)
    note(f"[{state}]")
    if state != "completed":
        note((await asyncio.to_thread(client.get, f"/api/app-tasks/{task['id']}"))["reason"] or "")
        return names.slug, False
    draft = (await asyncio.to_thread(client.get, f"{rows}/{row_id}"))["reply_draft"]
    say(draft or "The agent wrote no draft.")
    return names.slug, bool(draft)


def _set_up_desk(client: Client) -> desk.Names:
    apps: Any = client.get("/api/apps")
    tables: Any = client.get("/api/tables")
    named = [*tables, *client.get("/api/agents")["agents"]]
    names = desk.Names.other_than({app["slug"] for app in apps} | {each["name"] for each in named})
    client.post("/api/agents", name=names.agent, agentType="command", command=desk.command(), level="write")
    client.post(f"/api/tables/{names.table}/import", csv=desk.read("tickets.csv"))
    client.post("/api/apps", manifest=names.manifest(), source=desk.read("index.html"))
    client.post(f"/api/apps/{names.slug}/publish", tasksConfirmed=True)
    return names


def _tour(running: Running, gitea: Gitea, task_id: str, slug: str) -> str:
    signed_in_at = f"{running.url}/sign-in?token={quote(running.token)}&next="
    optio = "optio" if shutil.which("optio") else shlex.quote(str(Path(sys.argv[0]).absolute()))
    return f"""
Everything stays up until you press Ctrl-C. The first two links sign you in.
  The task  {signed_in_at}/tasks/{task_id}
  The app   {signed_in_at}/apps/{slug}
            Pick a ticket and press Draft reply. On the one about a refund, the agent asks you first.
  Temporal  {running.settings.temporal_ui_url}
  Gitea     {gitea.url}  user: {gitea.user}  password: {gitea.password}
  The CLI   {optio} show {task_id[:8]} --data {shlex.quote(str(running.settings.data_dir))}"""


def _settle_isolation(settings: Settings, agent: str) -> None:
    try:
        asyncio.run(open_sandboxes(settings, Programs(settings)).check())
    except CannotStart as error:
        if agent != "command" or "runtime" in settings.model_fields_set:
            raise
        note(f"{error}\nThe demo's own script is harmless, so it runs with no isolation.")
        settings.runtime = "none"


async def _destroy_sandboxes(settings: Settings) -> None:
    """Sandboxes outlive a server, and nothing could pick these up once their folder is gone."""
    sandboxes = open_sandboxes(settings, Programs(settings))
    for sandbox in await sandboxes.existing():
        await sandboxes.destroy(sandbox)
    await sandboxes.close()
