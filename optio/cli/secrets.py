"""`optio secret`. A value never comes from the command line, which other users can read."""

import os
import sys
from operator import itemgetter
from typing import Annotated
from urllib.parse import quote, urlencode

from typer import Argument, Option, Typer, confirm, prompt

from optio.cli.client import Client
from optio.cli.options import AsJson, connected, read_stdin
from optio.cli.output import note, say_rows
from optio.domain.addresses import repo_url
from optio.domain.errors import Invalid, NotFound

app = Typer(name="secret", help="Store tokens and keys.", no_args_is_help=True)

Name = Annotated[str, Argument(help="Such as GITHUB_TOKEN or ANTHROPIC_API_KEY.")]
Scope = Annotated[str, Option(metavar="global|user|REPO", help="Whose tasks use it.")]

_IN_PLACE_OF = {"GITHUB_APP_PRIVATE_KEY": "GITHUB_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN": "ANTHROPIC_API_KEY"}


@app.command("set")
@connected
def set_(
    client: Client,
    name: Name,
    scope: Scope = "global",
    from_env: Annotated[bool, Option("--from-env", help="Take the variable of the same name.")] = False,
) -> None:
    """Store a secret. Its value comes from stdin, or is asked for."""
    if from_env:
        value = os.environ.get(name, "")
    elif sys.stdin.isatty():
        value = _ask(name)
    else:
        value = read_stdin()
    if not value.strip():
        raise Invalid(f"{name} is not set in the environment." if from_env else "No value came on stdin.")
    store(client, name, value, _scope(scope))


@app.command()
@connected
def ls(client: Client, as_json: AsJson = False) -> None:
    """List the secrets' names."""
    secrets = client.get("/api/secrets")["secrets"]
    say_rows(secrets, as_json, ["NAME", "SCOPE", "UPDATED"], itemgetter("name", "scope", "updatedAt"))


@app.command()
@connected
def rm(client: Client, name: Name, scope: Scope = "global") -> None:
    """Delete a secret."""
    scope = _scope(scope)
    stored = client.get("/api/secrets", scope=scope)["secrets"]
    if name.upper() not in {secret["name"].upper() for secret in stored}:
        raise NotFound(f"There is no {name} in scope {scope}. `optio secret ls` lists the secrets.")
    client.call("DELETE", f"/api/secrets/{quote(name, safe='')}?{urlencode({'scope': scope})}")
    note(f"Deleted {name}.")


def store(client: Client, name: str, value: str, scope: str = "global") -> None:
    validation = client.post("/api/secrets", name=name, value=value.strip(), scope=scope).get("validation")
    note(f"Stored {name}.")
    if validation and validation.get("error"):
        note(f"Warning: {validation['error']}")


def offer_to_store(client: Client, names: list[str], repo: str | None, *, agreed: bool) -> None:
    """Get from the user whichever of these secrets a task on this repo would lack."""
    stored = client.get("/api/secrets")["secrets"]
    usable = {secret["name"] for secret in stored if secret["scope"] in ("global", "user", repo)}
    usable |= {token for other, token in _IN_PLACE_OF.items() if other in usable}
    for name in (name for name in names if name not in usable):
        value, can_ask = os.environ.get(name, "").strip(), sys.stdin.isatty()
        question = f"Store {name} from your environment at {client.server}?"
        if value and (agreed or (can_ask and confirm(question, default=True, err=True))):
            store(client, name, value)
        elif can_ask:
            store(client, name, _ask(name))
        elif value:
            raise Invalid(f"Optio needs {name}. Add --yes to store the one in your environment.")
        else:
            raise Invalid(
                f"Optio needs {name}. Store it with `optio secret set {name}`, then run this again."
            )


def _ask(name: str) -> str:
    return str(prompt(f"{name} (hidden)", hide_input=True, err=True))


def _scope(text: str) -> str:
    return word if (word := text.strip().lower()) in ("global", "user") else repo_url(text)
