"""The commands that act on tasks."""

from typing import Annotated

from typer import Argument, Option, Typer

from optio.cli.client import Client, Refused
from optio.cli.ids import TaskId, TaskIds, full_id
from optio.cli.options import Budget, Yes, connected, or_stdin, require_consent
from optio.cli.output import note, say
from optio.domain.errors import Invalid

app = Typer()

Text = Annotated[str, Argument(help="`-` reads it from stdin.")]


@app.command()
@connected
def cancel(client: Client, tasks: TaskIds) -> None:
    """Stop tasks, and everything that their agents started."""
    _act_on_each(client, tasks, "cancel")


@app.command()
@connected
def retry(client: Client, tasks: TaskIds) -> None:
    """Run tasks again, each in a new conversation."""
    _act_on_each(client, tasks, "retry")


@app.command()
@connected
def resume(
    client: Client,
    task: TaskId,
    prompt: Annotated[str | None, Argument(help="What to tell the agent. `-` reads it from stdin.")] = None,
    budget: Budget = None,
) -> None:
    """Let a task that failed or needs attention carry on. This also approves a plan."""
    _act(client, full_id(client, task), "resume", prompt=prompt and or_stdin(prompt), budgetUsd=budget)


@app.command()
@connected
def redo(client: Client, task: TaskId, yes: Yes = False) -> None:
    """Delete a task's log, and do it again from nothing."""
    task_id = full_id(client, task)
    require_consent(f"Delete the log of {task_id[:8]} and start over?", agreed=yes)
    _act(client, task_id, "force-redo")


@app.command()
@connected
def message(client: Client, task: TaskId, text: Text) -> None:
    """Tell a task's agent something. A task that has stopped is resumed with it."""
    client.post(f"/api/tasks/{full_id(client, task)}/message", content=or_stdin(text))
    note("Sent.")


@app.command()
@connected
def comment(client: Client, task: TaskId, text: Text) -> None:
    """Leave a note on a task, for people."""
    client.post(f"/api/tasks/{full_id(client, task)}/comments", content=or_stdin(text))
    note("Added.")


@app.command()
@connected
def done(client: Client, task: TaskId) -> None:
    """Accept an app task that is in review."""
    client.post(f"/api/app-tasks/{full_id(client, task)}/status", status="done")
    note("Marked done.")


@app.command()
@connected
def review(client: Client, task: TaskId) -> None:
    """Have the review agent judge a task's pull request. Prints the review's id."""
    say(client.post(f"/api/tasks/{full_id(client, task)}/review")["reviewTaskId"])


@app.command()
@connected
def merge(
    client: Client,
    target: Annotated[str, Argument(metavar="ID|URL", help="A task, or a pull request's URL.")],
    method: Annotated[str, Option(metavar="squash|merge|rebase", help="How.")] = "squash",
) -> None:
    """Merge a pull request, unless a check has not passed or a change request stands."""
    url = target if "/" in target else client.get(f"/api/tasks/{full_id(client, target)}")["task"]["prUrl"]
    if not url:
        raise Invalid("The task has no pull request.")
    client.post("/api/pull-requests/merge", prUrl=url, mergeMethod=method)
    say(f"Merged {url}")


def _act(client: Client, task_id: str, action: str, **body: object) -> None:
    changed = client.post(f"/api/tasks/{task_id}/{action}", **body)["task"]
    say(f"{changed['id'][:8]} is {changed['state']}.")


def _act_on_each(client: Client, tasks: list[str], action: str) -> None:
    """Nothing is done unless every id is good, and one task's refusal does not spare the others."""
    refusals = []
    for task_id in dict.fromkeys(full_id(client, task) for task in tasks):
        try:
            _act(client, task_id, action)
        except Refused as refusal:
            refusals.append((refusal.http_status, f"{task_id[:8]}: {refusal}"))
    if refusals:
        raise Refused(refusals[0][0], "\n".join(text for _, text in refusals))
