"""`optio costs`."""

from typing import Annotated

from typer import Option, Typer

from optio.cli.client import Client
from optio.cli.options import AsJson, connected
from optio.cli.output import note, say, say_json, say_table, usd

app = Typer()


@app.command()
@connected
def costs(
    client: Client, days: Annotated[int, Option(help="How far back.")] = 30, as_json: AsJson = False
) -> None:
    """Show what was spent, and what it bought."""
    found = client.get("/api/costs", days=days)
    if as_json:
        say_json(found)
        return
    say(f"Spent {usd(found['totalUsd'])} in {days} days.")
    if each := found["costPerMergedPullUsd"]:
        say(f"Merged {found['mergedPulls']} pull requests ({found['mergeRate']:.0%}), at {usd(each)} each.")
    for head in ("Repo", "Agent", "Definition"):
        if shares := found[f"by{head}"]:
            say("")
            say_table([head.upper(), "COST"], ([share["name"], usd(share["costUsd"])] for share in shares))
    if found["unpricedCalls"]:
        note(f"{found['unpricedCalls']} model calls have no known price, and are in none of these sums.")
