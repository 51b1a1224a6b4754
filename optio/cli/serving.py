"""The commands that run Optio itself. They import the server only once chosen, since that takes long."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from optio.domain.errors import CannotStart

if TYPE_CHECKING:
    from optio.settings import Settings

app = Typer()

Data = Annotated[Path | None, Option(metavar="DIR", help="The data folder.")]
Port = Annotated[int | None, Option(metavar="N", min=1, max=65535, help="The API's port. By default 4000.")]
Host = Annotated[str | None, Option(metavar="ADDRESS", help="Where the API listens. By default loopback.")]
Sandbox = Annotated[
    str | None,
    Option(metavar="local|kubernetes|none", help="Where agents run. `none` runs them with no isolation."),
]


@app.command()
def up(data: Data = None, port: Port = None, host: Host = None, sandbox: Sandbox = None) -> None:
    """Run all of Optio in the foreground, with its own PostgreSQL and Temporal."""
    settings = load_settings(data_dir=data, port=port, host=host, runtime=sandbox)
    from optio.server.up import serve

    raise Exit(serve(settings))


@app.command()
def demo(
    then_exit: Annotated[bool, Option("--exit", help="End afterwards, with 0 if all went well.")] = False,
    agent: Annotated[
        str, Option(metavar="command|claude-code", help="`claude-code` spends money on ANTHROPIC_API_KEY.")
    ] = "command",
    data: Annotated[Path | None, Option(metavar="DIR", help="Keep the demo's data in this folder.")] = None,
    port: Port = None,
    sandbox: Sandbox = None,
) -> None:
    """Watch a sample task go from its prompt to a merged pull request, on a git host of its own."""
    settings = load_settings(port=port, runtime=sandbox)
    from optio.cli.demo import run_demo

    raise Exit(run_demo(settings, data, agent, then_exit=then_exit))


@app.command()
def api(data: Data = None, port: Port = None, host: Host = None, sandbox: Sandbox = None) -> None:
    """Run only the API, against OPTIO_DATABASE_URL and OPTIO_TEMPORAL_ADDRESS."""
    settings = load_settings(data_dir=data, port=port, host=host, runtime=sandbox)
    from optio.server.split import serve_api

    raise Exit(serve_api(settings))


@app.command()
def worker(data: Data = None, sandbox: Sandbox = None) -> None:
    """Run only a worker, against OPTIO_DATABASE_URL and OPTIO_TEMPORAL_ADDRESS."""
    settings = load_settings(data_dir=data, runtime=sandbox)
    from optio.server.split import serve_worker

    raise Exit(serve_worker(settings))


def load_settings(**options: Any) -> "Settings":
    """The environment's settings, overridden by the options that were given."""
    from pydantic import ValidationError

    from optio.settings import Settings

    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as invalid:
        problems = (
            f"{_source(str(error['loc'][0]), given)}: {error['msg'].removeprefix('Value error, ')}."
            for error in invalid.errors()
        )
        raise CannotStart("\n".join(problems)) from None


def _source(field: str, given: dict[str, Any]) -> str:
    if field == "runtime" and field in given:
        return "--sandbox"
    name = field.upper().removeprefix("OPTIO_")
    by_its_alias = os.environ.get(f"API_{name}") and not os.environ.get(f"OPTIO_{name}")
    return f"API_{name}" if by_its_alias else f"OPTIO_{name}"
