"""`optio budget`."""

from typing import Annotated

from typer import Argument, Option, Typer

from optio.cli import definitions
from optio.cli.client import Client
from optio.cli.options import AsJson, connected
from optio.cli.output import note, say_json, say_table

app = Typer(name="budget", help="Limit what is spent in a month.", no_args_is_help=True)


@app.command()
@connected
def ls(client: Client, as_json: AsJson = False) -> None:
    """Show this month's limits and spending."""
    budgets = client.get("/api/budgets")["budgets"]
    if as_json:
        say_json(budgets)
        return
    names = {row["id"]: row["name"] for row in definitions.listing(client)}
    whose = (row["agentType"] or names.get(row["definitionId"], row["definitionId"]) for row in budgets)
    rows = (
        [name or "workspace", row["spentUsd"], row["monthlyUsd"]]
        for name, row in zip(whose, budgets, strict=True)
    )
    say_table(["OF", "SPENT ($)", "LIMIT ($)"], rows)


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
