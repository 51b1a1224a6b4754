"""The commands for issues and pull requests on the git hosts."""

from typing import Annotated

from typer import Argument, Option, Typer

from optio.cli import repos
from optio.cli.client import Client, Json
from optio.cli.options import AsJson, connected
from optio.cli.output import say, say_rows
from optio.domain.errors import OptioError

app = Typer()

OnlyRepo = Annotated[str | None, Option(help="Only this repo's.")]


@app.command()
@connected
def issues(client: Client, repo: OnlyRepo = None, as_json: AsJson = False) -> None:
    """List the open issues of the added repos."""
    found = client.get("/api/issues", repoId=repo and repos.existing(client, repo)["id"])
    say_rows(found["issues"], as_json, ["REPO", "NUMBER", "TASK", "TITLE"], _issue_row)
    _require_all_read(found)


@app.command()
@connected
def assign(
    client: Client,
    repo: repos.Repo,
    number: Annotated[int, Argument(help="The issue's number.")],
    agent: Annotated[str | None, Option(help="The agent type, if not the repo's default.")] = None,
) -> None:
    """Make a task of an issue. Prints the task's id."""
    repo_id = repos.existing(client, repo)["id"]
    say(client.post("/api/issues/assign", repoId=repo_id, issueNumber=number, agentType=agent)["task"]["id"])


@app.command()
@connected
def pulls(client: Client, repo: OnlyRepo = None, as_json: AsJson = False) -> None:
    """List the open pull requests of the added repos."""
    found = client.get("/api/pull-requests", repoId=repo and repos.existing(client, repo)["id"])
    heads = ["URL", "AUTHOR", "TITLE"]
    say_rows(found["pullRequests"], as_json, heads, lambda pull: [pull["url"], pull["author"], pull["title"]])
    _require_all_read(found)


def _issue_row(issue: Json) -> list[object]:
    task = issue["optioTask"] and f"{issue['optioTask']['taskId'][:8]} {issue['optioTask']['state']}"
    return [issue["repo"]["fullName"], issue["number"], task, issue["title"]]


def _require_all_read(found: Json) -> None:
    if found["errors"]:
        raise OptioError(
            "\n".join(f"{each['repo']['fullName']}: {each['error']}" for each in found["errors"])
        )
