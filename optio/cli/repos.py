"""`optio repo`."""

import json
import re
import sys
from operator import itemgetter
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from optio.cli.client import Client, Json
from optio.cli.options import AsJson, Platform, connected
from optio.cli.output import note, say_json, say_rows
from optio.domain.addresses import repo_url
from optio.domain.errors import Invalid, NotFound

app = Typer(name="repo", help="Add repos and change their settings.", no_args_is_help=True)

Repo = Annotated[str, Argument(help="owner/name on GitHub, or the repo's URL.")]

_FIXED = re.compile(r"id|repoUrl|fullName|gitPlatform|isPrivate|workspaceId|\w+edAt|effective\w+")


@app.command()
@connected
def add(
    client: Client,
    repo: Repo,
    platform: Platform = None,
    auto_merge: Annotated[bool, Option("--auto-merge", help="Merge once the checks pass.")] = False,
    branch: Annotated[str | None, Option(help="The base branch, if not the repo's default.")] = None,
    webhook: Annotated[bool | None, Option(help="Register Optio's webhook on it. By default, ask.")] = None,
) -> None:
    """Add a repo. One that is not on github.com needs --platform."""
    added = register(client, repo_url(repo), gitPlatform=platform, autoMerge=auto_merge, defaultBranch=branch)
    if webhook is None and sys.stdin.isatty() and client.get("/api/health")["publicUrl"]:
        webhook = confirm("Register Optio's webhook, so that it hears of changes at once?", True, err=True)
    if webhook:
        note(f"Its host now tells {client.post(f'/api/repos/{added}/webhook')['url']} of changes.")


@app.command()
@connected
def ls(client: Client, as_json: AsJson = False) -> None:
    """List the repos."""
    cells = itemgetter("repoUrl", "gitPlatform", "defaultBranch", "autoMerge")
    say_rows(client.get("/api/repos")["repos"], as_json, ["REPO", "PLATFORM", "BRANCH", "AUTO-MERGE"], cells)


@app.command("set")
@connected
def set_(
    client: Client,
    repo: Repo,
    settings: Annotated[list[str], Argument(metavar="KEY=VALUE...", help="An empty value clears a setting.")],
) -> None:
    """Change a repo's settings, such as autoMerge=true. `optio repo ls --json` shows them all."""
    row = existing(client, repo)
    changes = dict(_setting(row, text) for text in settings)
    changed = client.call("PATCH", f"/api/repos/{row['id']}", body=changes)["repo"]
    say_json({key: changed[key] for key in changes})


@app.command()
@connected
def rm(client: Client, repo: Repo) -> None:
    """Remove a repo from Optio. Nothing changes on its host."""
    row = existing(client, repo)
    client.call("DELETE", f"/api/repos/{row['id']}")
    note(f"Removed {row['repoUrl']}.")


def register(client: Client, url: str, **settings: object) -> str:
    """Returns the repo's id."""
    reply = client.post("/api/repos", repoUrl=url, **settings)
    note(f"Added {url}.")
    if reply.get("warning"):
        note(f"Warning: {reply['warning']}")
    return str(reply["repo"]["id"])


def find(client: Client, url: str) -> Json | None:
    return next((row for row in client.get("/api/repos")["repos"] if row["repoUrl"] == url), None)


def existing(client: Client, repo: str) -> Json:
    if row := find(client, url := repo_url(repo)):
        return row
    raise NotFound(f"{url} has not been added. `optio repo ls` lists the repos.")


def _setting(row: Json, text: str) -> tuple[str, object]:
    """Values go as text, which the server reads by each setting's type."""
    typed, equals, value = text.partition("=")
    # The server ignores keys that it does not know, so a slip would pass unnoticed.
    key = {name.lower(): name for name in row}.get(re.sub("[-_]", "", typed).lower())
    if not equals or not key:
        raise Invalid(f"`{typed}` sets nothing. Write KEY=VALUE, with a key from `optio repo ls --json`.")
    if _FIXED.fullmatch(key):
        raise Invalid(f"{key} cannot be changed. If it is wrong, remove the repo and add it again.")
    if isinstance(row[key], dict):
        try:
            return key, json.loads(value or "{}")
        except ValueError as error:
            raise Invalid(f"{key} takes a JSON object: {error}.") from None
    if isinstance(row[key], list):
        return key, [item.strip() for item in value.split(",") if item.strip()]
    return key, value or None
