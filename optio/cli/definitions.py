"""The commands for definitions: tasks that are written once and run many times."""

import json
import sys
from operator import itemgetter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from optio.cli.client import Client, Json, Refused
from optio.cli.ids import with_prefix
from optio.cli.options import AsJson, Yes, connected, require_consent
from optio.cli.output import minute, note, say, say_json, say_rows, say_table
from optio.domain.errors import Invalid, NotFound
from optio.domain.text import cut

app = Typer()
defs = Typer(name="defs", help="Look at, pause and delete definitions.", no_args_is_help=True)
app.add_typer(defs)

Name = Annotated[str, Argument(help="The definition's name, or enough of its id.")]

_MARKS = {"created": "+", "changed": "~", "removed": "-"}


@app.command()
@connected
def apply(
    client: Client,
    file: Annotated[Path, Option("--file", "-f", help="A YAML file. `-` reads stdin.", allow_dash=True)],
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
) -> None:
    """Create or update definitions, triggers, templates and repos by name: all of them, or none."""
    from optio.cli import task_files

    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
            parsed = task_files.read(str(file), source.read(task_files.MAX_BYTES + 1))
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}.") from None
    try:
        changes = client.call("POST", f"/api/apply?dryRun={dry_run}", body=parsed.content)["changes"]
    except Refused as refusal:
        raise parsed.error(refusal.path, str(refusal)) if refusal.path else refusal from None
    for change in changes:
        say(f"{_MARKS[change['action']]} {change['what']} {change['name']}")
        for name, (old, new) in change["fields"].items():
            say(f"    {name}: {_brief(old)} -> {_brief(new)}")
        if change["hookPath"]:
            say(f"    URL: {client.server}/api/hooks/{change['hookPath']}")
        if change["secret"]:
            say(f"    Secret, shown only now: {change['secret']}")
    note("Nothing to change." if not changes else "Nothing was changed." if dry_run else "Applied.")


@app.command()
@connected
def export(client: Client, as_json: AsJson = False) -> None:
    """Print the workspace's definitions, triggers, templates and repos, as `optio apply` reads them."""
    from optio.cli import task_files

    exported = client.get("/api/export")
    if as_json:
        say_json(exported)
    else:
        sys.stdout.buffer.write(task_files.write(exported).encode())


@defs.command()
@connected
def ls(client: Client, as_json: AsJson = False) -> None:
    """List the definitions."""
    found = sorted(listing(client), key=itemgetter("name"))
    say_rows(found, as_json, ["NAME", "TYPE", "STATE", "TRIGGERS", "RUNS", "LAST RUN (UTC)"], _row)


@defs.command()
@connected
def show(client: Client, name: Name, as_json: AsJson = False) -> None:
    """Show one definition, and its latest runs."""
    definition = find(client, name)
    runs = client.get(f"/api/tasks/{definition['id']}/runs", limit=10)["runs"]
    if as_json:
        say_json(definition | {"runs": runs})
        return
    say(f"{definition['name']} ({definition['id']})\n\n{definition['prompt']}\n")
    say_table(
        ["RUN", "STATE", "CREATED (UTC)"], ([r["id"][:8], r["state"], minute(r["createdAt"])] for r in runs)
    )


@defs.command()
@connected
def rm(client: Client, name: Name, yes: Yes = False) -> None:
    """Delete it with its triggers. A standalone task takes its runs and their logs along."""
    definition = find(client, name)
    require_consent(f"Delete {definition['name']}?", agreed=yes)
    client.call("DELETE", f"/api/tasks/{definition['id']}")
    note("Deleted.")


@defs.command()
@connected
def pause(client: Client, name: Name) -> None:
    """Stop it firing. Runs that are at work carry on."""
    _enable(client, name, enabled=False)


@defs.command()
@connected
def resume(client: Client, name: Name) -> None:
    """Let it fire again."""
    _enable(client, name, enabled=True)


def find(client: Client, name: str) -> Json:
    found = listing(client)
    exact = [row for row in found if name.strip() in (row["name"], row["id"])]
    loose = [row for row in found if row["name"].casefold() == name.strip().casefold()]
    match exact or loose or with_prefix(found, name):
        case [definition]:
            return definition
        case []:
            raise NotFound(
                f"No definition is named {name}. `optio defs ls` lists them. "
                "To run an agent on a repo, give a prompt after the repo."
            )
        case several:
            raise Invalid(f"Several are named {name}. Give an id: {', '.join(row['id'] for row in several)}.")


def read_params(pairs: list[str]) -> dict[str, str]:
    """Values go as text, which the server reads by the definition's `paramsSchema`."""
    if unpaired := [pair for pair in pairs if "=" not in pair]:
        raise Invalid(f"-p {unpaired[0]} sets nothing. Write -p key=value.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def listing(client: Client) -> list[Json]:
    return [*client.get("/api/jobs")["workflows"], *client.get("/api/task-configs")["taskConfigs"]]


def _enable(client: Client, name: str, *, enabled: bool) -> None:
    definition = find(client, name)
    client.call("PATCH", f"/api/tasks/{definition['id']}", body={"enabled": enabled})
    say(f"{definition['name']} is {'active' if enabled else 'paused'}.")


def _brief(value: object) -> str:
    return cut(json.dumps(value, ensure_ascii=False), 80)


def _row(row: Json) -> list[object]:
    state, triggers = "active" if row["enabled"] else "paused", ", ".join(row["triggerTypes"]) or None
    return [row["name"], row["type"], state, triggers, row["runCount"], minute(row["lastRunAt"])]
