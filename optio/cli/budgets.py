"""`optio budget`."""

from typing import Annotated

from typer import Argument, Option, Typer

from optio.cli import definitions
from optio.cli.client import Client, Json
from optio.cli.options import AsJson, connected
from optio.cli.output import note, say_rows

app = Typer(name="budget", help="Limit what is spent in a month.", no_args_is_help=True)


@app.command()
@connected
def ls(client: Client, as_json: AsJson = False) -> None:
    """Show this month's limits and spending."""
    names = {row["id"]: row["name"] for row in definitions.listing(client)}

    def cells(budget: Json) -> list[object]:
        whose = budget["agentType"] or names.get(budget["definitionId"], budget["definitionId"])
        return [whose or "workspace", budget["spentUsd"], budget["monthlyUsd"]]

    say_rows(client.get("/api/budgets")["budgets"], as_json, ["OF", "SPENT ($)", "LIMIT ($)"], cells)


@app.command("set")
@connected
def set_(
    client: Client,
    usd: Annotated[str, Argument(help="Dollars a month, or `none`.")],
    agent: Annotated[str | None, Option(help="For this agent type, and not the workspace.")] = None,
    task: Annotated[str | None, Option(metavar="NAME", help="For this definition.")] = None,
) -> None:
    """Set a monthly limit."""
    limit = {
        "monthlyUsd": None if usd.lower() == "none" else usd.removeprefix("$"),
        "agentType": agent,
        "definitionId": task and definitions.find(client, task)["id"],
    }
    client.call("PUT", "/api/budgets", body=limit)
    note("Set.")
