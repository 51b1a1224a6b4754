"""The `optio` command."""

import sys
from io import TextIOWrapper

from typer import Typer

from optio.cli import (
    apps,
    budgets,
    costs,
    definitions,
    doctor,
    hosts,
    repos,
    run,
    secrets,
    serving,
    steering,
    tasks,
    triggers,
    upkeep,
)
from optio.cli.client import Refused, Unreachable
from optio.cli.output import note
from optio.domain.errors import Invalid, NotFound, OptioError

_EXIT_CODES = {401: 2, 403: 3, 400: 5, 404: 6, 409: 7}

app = Typer(
    help="Run AI agents as durable tasks.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (
    serving,
    run,
    tasks,
    steering,
    definitions,
    triggers,
    hosts,
    repos,
    secrets,
    costs,
    budgets,
    apps,
    doctor,
    upkeep,
):
    app.add_typer(commands.app)


def main(argv: list[str] | None = None) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # in a locale that lacks a character
    try:
        app(argv, prog_name="optio")
    except OptioError as error:
        note(f"Error: {error}")
        sys.exit(_exit_code(error))


def _exit_code(error: OptioError) -> int:
    if isinstance(error, Refused | Invalid | NotFound):
        return _EXIT_CODES.get(error.http_status, 1)
    return 4 if isinstance(error, Unreachable) else 1
