"""`optio apps` and `optio data`."""

import json
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option, Typer, confirm

from optio.cli.client import Client, Json, Refused
from optio.cli.options import AsJson, connected
from optio.cli.output import note, say, say_rows
from optio.domain.errors import Invalid

MANIFEST, PAGE = "manifest.json", "index.html"
CONSENT = "These agents may be sent this work by anyone who can open the app. Publish?"

app = Typer()
apps = Typer(name="apps", help="Save and publish apps.", no_args_is_help=True)
data = Typer(name="data", help="Load the tables that apps use.", no_args_is_help=True)
app.add_typer(apps)
app.add_typer(data)


@apps.command()
@connected
def ls(client: Client, as_json: AsJson = False) -> None:
    """List the apps."""
    found: Any = client.get("/api/apps")
    heads = ["SLUG", "NAME", "STATUS", "PUBLISHED", "LATEST"]
    say_rows(found, as_json, heads, itemgetter("slug", "name", "status", "currentVersion", "latestVersion"))


@apps.command()
@connected
def push(
    client: Client,
    folder: Annotated[Path, Argument(metavar="DIR", help=f"Holds {MANIFEST} and {PAGE}.")] = Path(),
    notes: Annotated[str | None, Option(help="What has changed.")] = None,
) -> None:
    """Save the folder as the app's newest draft. Nobody sees it until it is published."""
    manifest = _manifest(folder)
    draft, slug = {"manifest": manifest, "source": _text(folder / PAGE), "notes": notes}, manifest.get("slug")
    try:
        version = client.post("/api/apps", **draft)["version"]
    except Refused as refusal:
        if refusal.http_status != 409:
            raise
        version = client.post(f"/api/apps/{slug}", **draft)
    say(f"Saved version {version['version']} of {slug}.")
    note(f"Publish it with `optio apps publish {slug}`.")


@apps.command()
@connected
def publish(
    client: Client,
    which: Annotated[str, Argument(metavar="SLUG|DIR", help="The app, or the folder that was pushed.")] = ".",
    version: Annotated[int | None, Option(help="By default, the newest.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Confirm its templates without being asked.")] = False,
) -> None:
    """Show what each template has an agent do, ask if any is new or changed, and publish."""
    is_folder = which == "." or "/" in which or (Path(which) / MANIFEST).is_file()
    slug = quote(str(_manifest(Path(which)).get("slug")) if is_folder else which.strip().lower(), safe="")
    preview = client.get(f"/api/apps/{slug}/publish-preview", version=version)
    for template in preview["tasks"]["list"]:
        _show(template)
    if (must_confirm := preview["tasks"]["changed"]) and not yes:
        confirm(CONSENT, abort=True, err=True)
    client.post(f"/api/apps/{slug}/publish", version=preview["version"], tasksConfirmed=must_confirm)
    say(f"Published version {preview['version']}: {client.server}/apps/{slug}")


def _show(template: Json) -> None:
    news = "new" if template["added"] else "changed" if template["changed"] else None
    say(template["key"] + (f" ({news} in this version)" if news else ""))
    parts = {
        "Agent": template["agent"] + ("" if template["agentFound"] else " (not found)"),
        "Title": template["title"],
        "Told": template["instructions"],
        "Reads": template["table"] and f"{', '.join(template['fields'])} of one row in {template['table']}",
        "Inputs": "\n".join(f"{name} {json.dumps(kind)}" for name, kind in template["inputs"].items()),
        "Writes": ", ".join(template["writes"]),
    }
    for label, text in parts.items():
        # Every line is marked, so that a template's text cannot pass for another part.
        say(f"  {label:7}| " + "\n         | ".join((text or "nothing").splitlines()))
    if template["agentCanWrite"] is False:
        advice = "Ask an admin to give it write access, or its tasks will be refused."
        say(f"  {template['agent']} can't write Data yet. {advice}")
    say("")


@data.command("import")
@connected
def import_(
    client: Client,
    table: str,
    file: Annotated[Path, Argument(metavar="FILE.csv")],
    key: Annotated[
        str | None, Option(metavar="COLUMN", help="Update the rows that this column matches.")
    ] = None,
    dates: Annotated[str | None, Option(metavar="dmy|mdy", help="How to read 01/02/2024.")] = None,
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark, as in 1.234.")] = None,
) -> None:
    """Load every row of the file, or none. A table that is missing is made."""
    name = table.strip().lower()
    done = client.post(
        f"/api/tables/{quote(name, safe='')}/import", csv=_text(file), key=key, dates=dates, decimal=decimal
    )
    if done["created"]:
        fields = ", ".join(f"{field['name']} ({field['kind']})" for field in done["fields"])
        say(f"Made the table {name}: {fields}")
    say(f"Rows added: {done['inserted']}. Updated: {done['updated']}.")


def _manifest(folder: Path) -> Json:
    try:
        manifest = json.loads(_text(folder / MANIFEST))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Invalid(f"{folder / MANIFEST} is not JSON: {error}") from None
    if not isinstance(manifest, dict):
        raise Invalid(f"{folder / MANIFEST} must hold one JSON object.")
    return manifest


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{file} is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).") from None
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}.") from None
