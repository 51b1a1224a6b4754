"""The commands that look at tasks and act on them."""

import re
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from optio.cli.client import Client, Json
from optio.cli.options import AsJson, Budget, connected, read_stdin
from optio.cli.output import note, say, say_json, say_table
from optio.domain.addresses import repo_url
from optio.domain.errors import Invalid, NotFound

app = Typer()

TaskId = Annotated[str, Argument(metavar="ID", help="The task's id, or enough of its start.")]

LOG_PAGE = 5000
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
    limit: Annotated[int, Option(help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    page = client.get(
        "/api/tasks/search", type="run", state=state, repoUrl=repo and repo_url(repo), limit=limit
    )
    if as_json:
        say_json(page["tasks"])
    elif page["tasks"]:
        say_table(["ID", "STATE", "REPO", "COST", "CREATED (UTC)", "TITLE"], map(_row, page["tasks"]))
    else:
        note("No tasks.")
    if page["hasMore"]:
        note("There are more. Raise --limit to see them.")


@app.command()
@connected
def show(client: Client, task: TaskId, as_json: AsJson = False) -> None:
    """Show one task."""
    reply = client.get(f"/api/tasks/{_full_id(client, task)}")
    if as_json:
        say_json(reply["task"])
        return
    fields = reply["task"] | {"pendingReason": reply["pendingReason"]}
    for label, name in _SHOWN.items():
        if value := fields.get(name):
            say(f"{label:10}" + str(value).strip().replace("\n", "\n" + " " * 10))


@app.command()
@connected
def logs(
    client: Client,
    task: TaskId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the agent has finished.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a task's log."""
    if follow and as_json:
        raise Invalid("Give --follow or --json, not both.")
    task_id = _full_id(client, task)
    if follow:
        note(f"[{watch(client, task_id, until_merged=False)}]")
        return
    after, entries = 0, []
    while page := client.get(f"/api/tasks/{task_id}/logs", after=after, limit=LOG_PAGE)["logs"]:
        after = page[-1]["seq"]
        if as_json:
            entries += page
        else:
            say("\n".join(entry["content"] for entry in page))
    if as_json:
        say_json(entries)


@app.command()
@connected
def cancel(client: Client, task: TaskId) -> None:
    """Stop a task, and everything that its agent started."""
    _act(client, task, "cancel")


@app.command()
@connected
def retry(client: Client, task: TaskId) -> None:
    """Run a task again, in a new conversation."""
    _act(client, task, "retry")


@app.command()
@connected
def resume(
    client: Client,
    task: TaskId,
    prompt: Annotated[str | None, Argument(help="What to tell the agent. `-` reads it from stdin.")] = None,
    budget: Budget = None,
) -> None:
    """Let a task that failed or needs attention carry on with its conversation."""
    _act(client, task, "resume", prompt=read_stdin() if prompt == "-" else prompt, budgetUsd=budget)


@app.command()
@connected
def message(
    client: Client, task: TaskId, text: Annotated[str, Argument(help="`-` reads it from stdin.")]
) -> None:
    """Tell a task's agent something. A task that has stopped is resumed with it."""
    client.post(f"/api/tasks/{_full_id(client, task)}/message", content=read_stdin() if text == "-" else text)
    note("Sent.")


def watch(client: Client, task_id: str, *, until_merged: bool) -> str:
    """Follow a task until it comes to rest, and return that state. Ctrl-C leaves it running."""
    import asyncio

    from optio.cli.follow import follow

    try:
        return asyncio.run(follow(client, task_id, until_merged=until_merged))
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


def _act(client: Client, task: str, action: str, **body: object) -> None:
    changed = client.post(f"/api/tasks/{_full_id(client, task)}/{action}", **body)["task"]
    say(f"{changed['id'][:8]} is {changed['state']}.")


def _full_id(client: Client, text: str) -> str:
    prefix = text.strip().lower()
    if not re.fullmatch(r"[0-9a-f-]{1,36}", prefix):
        raise Invalid("That is not a task's id. `optio ls` lists them.")
    match client.get("/api/tasks/search", type="run", idPrefix=prefix, limit=2)["tasks"]:
        case [task]:
            return str(task["id"])
        case []:
            raise NotFound(f"No task's id starts with {prefix}. `optio ls` lists them.")
        case _:
            raise Invalid(f"Several ids start with {prefix}. Give more of it; `optio ls --json` has it all.")


def _row(task: Json) -> list[object]:
    repo = task["repoUrl"] and "/".join(task["repoUrl"].split("/")[-2:])
    cost = task["costUsd"] and f"${float(task['costUsd']):.2f}"
    return [
        task["id"][:8],
        task["state"],
        repo,
        cost,
        task["createdAt"][:16].replace("T", " "),
        task["title"],
    ]
