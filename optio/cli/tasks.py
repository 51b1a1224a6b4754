"""The commands that look at tasks."""

import json
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from optio.cli.client import Client, Json
from optio.cli.ids import TaskId, full_id
from optio.cli.options import AsJson, connected
from optio.cli.output import minute, note, say, say_json, say_rows, say_table, usd
from optio.domain.addresses import repo_name, repo_url
from optio.domain.errors import Invalid, OptioError

app = Typer()

LOG_PAGE = 5000
_PAST_THE_END = 10**12
_SHOWN = {
    "Task": "id",
    "Title": "title",
    "State": "state",
    "Waiting": "pendingReason",
    "Error": "errorMessage",
    "Repo": "repoUrl",
    "Base": "repoBranch",
    "Agent": "agentType",
    "Model": "modelUsed",
    "Cost ($)": "costUsd",
    "Budget ($)": "budgetUsd",
    "Created": "createdAt",
    "PR": "prUrl",
    "Checks": "prChecksStatus",
    "Review": "prReviewStatus",
    "Prompt": "prompt",
    "Result": "resultSummary",
}


@app.command()
@connected
def ls(
    client: Client,
    state: Annotated[str | None, Option(help="Only tasks in this state.")] = None,
    repo: Annotated[str | None, Option(help="Only this repo's tasks.")] = None,
    agent: Annotated[str | None, Option(help="Only this agent type's tasks.")] = None,
    search: Annotated[str | None, Option("--search", "-q", help="Part of the title or prompt.")] = None,
    limit: Annotated[int, Option(help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    filters = {"state": state, "repoUrl": repo and repo_url(repo), "agentType": agent, "q": search}
    page = client.get("/api/tasks/search", type="run", limit=limit, **filters)
    say_rows(page["tasks"], as_json, ["ID", "STATE", "REPO", "COST", "CREATED (UTC)", "TITLE"], _row)
    if page["hasMore"]:
        note("There are more. Raise --limit to see them.")


@app.command()
@connected
def show(client: Client, task: TaskId, as_json: AsJson = False) -> None:
    """Show one task."""
    reply = client.get(f"/api/tasks/{full_id(client, task)}")
    if as_json:
        say_json(reply["task"])
        return
    fields = reply["task"] | {"pendingReason": reply["pendingReason"]}
    for label, name in _SHOWN.items():
        if value := fields.get(name):
            say(f"{label:12}" + str(value).strip().replace("\n", "\n" + " " * 12))


@app.command()
@connected
def logs(
    client: Client,
    task: TaskId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the agent has finished.")] = False,
    search: Annotated[str | None, Option("--search", "-q", help="Only entries that hold this text.")] = None,
    tail: Annotated[int | None, Option("--tail", "-n", help="Only the last entries, up to 10,000.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a task's log."""
    if follow and (search or tail):
        raise Invalid("--follow prints the whole log, so it cannot go with --search or --tail.")
    task_id = full_id(client, task)
    if follow:
        show = (lambda entry: print(json.dumps(entry), flush=True)) if as_json else say_entry
        note(f"[{watch(client, task_id, until_merged=False, show=show)}]")
        return
    path, after, entries = f"/api/tasks/{task_id}/logs", 0, []
    query = {"limit": tail, "before": _PAST_THE_END} if tail else {"limit": LOG_PAGE}
    while page := client.get(path, after=after, search=search, **query)["logs"]:
        after = _PAST_THE_END if tail else page[-1]["seq"]
        if as_json:
            entries += page
        else:
            say("\n".join(entry["content"] for entry in page))
    if as_json:
        say_json(entries)


@app.command()
@connected
def wait(
    client: Client,
    task: TaskId,
    merged: Annotated[bool, Option("--merged", help="Go on until its pull request is merged.")] = False,
) -> None:
    """Wait for a task to come to rest, and exit with 0 only if all went well."""
    task_id = full_id(client, task)
    state = watch(client, task_id, until_merged=merged, show=None)
    if not report(client.get(f"/api/tasks/{task_id}")["task"], state):
        raise Exit(1)


@app.command()
@connected
def timeline(client: Client, task: TaskId, as_json: AsJson = False) -> None:
    """Show a task's changes of state, with messages and comments."""
    items = client.get(f"/api/tasks/{full_id(client, task)}/activity")["activity"]
    say_rows(items, as_json, ["TIME (UTC)", "STATE", "CAUSE", "BY", "TEXT"], _timeline_row)


@app.command()
@connected
def diff(client: Client, task: TaskId, as_json: AsJson = False) -> None:
    """Print a task's changes so far, as a patch."""
    found = client.get(f"/api/tasks/{full_id(client, task)}/diff")
    if as_json:
        say_json(found)
    elif not found["patch"]:
        note("It has no changes to show.")
    elif sys.stdout.isatty():
        say(found["patch"].removesuffix("\n"))
    else:
        sys.stdout.buffer.write(found["patch"].encode())  # exactly, for `git apply`
    if found["isCut"]:
        raise OptioError("That is only the start of a very long diff. Fetch the task's branch for all of it.")


@app.command()
@connected
def checks(client: Client, task: TaskId, as_json: AsJson = False) -> None:
    """Show each check and review of a task's pull request."""
    found = client.get(f"/api/tasks/{full_id(client, task)}/checks")
    if as_json:
        say_json(found)
        return
    rows = [[check["name"], check["state"], check["url"]] for check in found["checks"]]
    rows += [[review["author"], review["verdict"], review["body"][:80]] for review in found["reviews"]]
    say_table(["CHECK OR REVIEWER", "RESULT", "MORE"], rows)


def say_entry(entry: Json) -> None:
    say(entry["content"])


def watch(
    client: Client, task_id: str, *, until_merged: bool, show: Callable[[Json], None] | None = say_entry
) -> str:
    """Follow a task until it comes to rest, and return that state. Ctrl-C leaves it running."""
    import asyncio

    from optio.cli.follow import follow

    try:
        return asyncio.run(follow(client, task_id, show, until_merged=until_merged))
    except KeyboardInterrupt:
        note(f"\nThe task runs on. Stop it with `optio cancel {task_id[:8]}`.")
        raise Exit(130) from None


def report(task: Json, state: str) -> bool:
    """Say how a task came to rest, and return whether all went well."""
    note(f"[{state}]")
    if went_well := state in ("pr_opened", "completed"):
        say(task["prUrl"] or task["resultSummary"] or "The task completed with no pull request.")
    else:
        for text in filter(None, [task["errorMessage"], task["resultSummary"], task["prUrl"]]):
            note(text)
    return went_well


def _timeline_row(item: Json) -> list[object]:
    author, text = item.get("user", {}).get("displayName"), item.get("content") or item.get("message")
    return [minute(item["createdAt"]), item.get("toState"), item.get("trigger", item["type"]), author, text]


def _row(task: Json) -> list[object]:
    repo = task["repoUrl"] and repo_name(task["repoUrl"])
    return [
        task["id"][:8],
        task["state"],
        repo,
        usd(task["costUsd"]),
        minute(task["createdAt"]),
        task["title"],
    ]
