"""`optio trigger`."""

from typing import Annotated

from typer import Argument, Option, Typer

from optio.cli import definitions
from optio.cli.client import Client, Json
from optio.cli.ids import with_prefix
from optio.cli.options import AsJson, connected
from optio.cli.output import minute, note, say, say_rows
from optio.domain.errors import Invalid, NotFound

app = Typer(name="trigger", help="Say what starts a definition.", no_args_is_help=True)

TriggerId = Annotated[str, Argument(metavar="ID", help="The trigger's id, or enough of its start.")]


@app.command()
@connected
def ls(client: Client, name: definitions.Name, as_json: AsJson = False) -> None:
    """List a definition's triggers."""
    found = client.get(_path(client, name))["triggers"]
    say_rows(found, as_json, ["ID", "TYPE", "STATE", "NEXT (UTC)", "WHEN"], _row)


@app.command()
@connected
def add(
    client: Client,
    name: definitions.Name,
    cron: Annotated[str | None, Option(help="A schedule, such as '0 9 * * mon-fri'.")] = None,
    timezone: Annotated[str, Option(help="The schedule's.")] = "UTC",
    webhook: Annotated[bool, Option("--webhook", help="A URL that cannot be guessed.")] = False,
) -> None:
    """Add a schedule or a webhook. `optio apply` has every option."""
    if bool(cron) == webhook:
        raise Invalid("Give either --cron or --webhook.")
    if webhook:
        trigger = client.post(_path(client, name), type="webhook")["trigger"]
        say(f"{client.server}/api/hooks/{trigger['config']['path']}")
        return
    config = {"cronExpression": cron, "timezone": timezone}
    trigger = client.post(_path(client, name), type="schedule", config=config)["trigger"]
    say(f"{trigger['id'][:8]}: {client.post('/api/previews/schedule', **config)['words']} ({timezone})")


@app.command()
@connected
def pause(client: Client, name: definitions.Name, trigger: TriggerId) -> None:
    """Stop it firing."""
    client.call("PATCH", _one(client, name, trigger), body={"enabled": False})
    note("Paused.")


@app.command()
@connected
def resume(client: Client, name: definitions.Name, trigger: TriggerId) -> None:
    """Let it fire again."""
    client.call("PATCH", _one(client, name, trigger), body={"enabled": True})
    note("Resumed.")


@app.command()
@connected
def rm(client: Client, name: definitions.Name, trigger: TriggerId) -> None:
    """Remove it."""
    client.call("DELETE", _one(client, name, trigger))
    note("Removed.")


def _path(client: Client, name: str) -> str:
    return f"/api/tasks/{definitions.find(client, name)['id']}/triggers"


def _one(client: Client, name: str, prefix: str) -> str:
    path = _path(client, name)
    if len(found := with_prefix(client.get(path)["triggers"], prefix)) != 1:
        raise NotFound(f"No single trigger's id starts with {prefix}. `optio trigger ls` lists them.")
    return f"{path}/{found[0]['id']}"


def _row(trigger: Json) -> list[object]:
    config, state = trigger["config"], "active" if trigger["enabled"] else "paused"
    parts = [config.get(name) for name in ("cronExpression", "timezone", "path")]
    when = " ".join(filter(None, [*parts, *config.get("labels", ())]))
    return [trigger["id"][:8], trigger["type"], state, minute(trigger["nextFireAt"]), when]
