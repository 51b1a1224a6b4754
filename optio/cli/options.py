"""Options and input that several commands share."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Concatenate

from typer import Option, confirm

from optio.cli.client import Client
from optio.domain.errors import Invalid
from optio.domain.text import plain

AsJson = Annotated[bool, Option("--json", help="Print the server's rows as JSON.")]
Budget = Annotated[str | None, Option(metavar="USD", help="Stop the agent once the task has cost this much.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask.")]
Platform = Annotated[str | None, Option(metavar="github|gitea", help="The kind of git host.")]

_PANEL = "Connection"


def _connect(
    *,
    server: Annotated[
        str | None, Option(envvar="OPTIO_SERVER", metavar="URL", help="The server.", rich_help_panel=_PANEL)
    ] = None,
    api_key: Annotated[
        str | None,
        Option(envvar=["OPTIO_TOKEN", "OPTIO_ADMIN_TOKEN"], help="Your token.", rich_help_panel=_PANEL),
    ] = None,
    data: Annotated[
        Path | None,
        Option(envvar="OPTIO_DATA_DIR", help="Find both in this data folder.", rich_help_panel=_PANEL),
    ] = None,
) -> Client:
    return Client.find(server, api_key, data)


def connected(command: Callable[Concatenate[Client, ...], None]) -> Callable[..., None]:
    """Give a command the options that name a server, and hand it the client as its first argument."""
    shared = inspect.signature(_connect).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(_connect(**{name: options.pop(name) for name in shared}), **options)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | _connect.__annotations__
    return run


def require_consent(question: str, *, agreed: bool) -> None:
    if not agreed and not sys.stdin.isatty():
        raise Invalid("That cannot be undone, so it needs --yes.")
    if not agreed:
        confirm(plain(question), abort=True, err=True)


def or_stdin(text: str) -> str:
    return read_stdin() if text == "-" else text


def read_stdin() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid("The input is not UTF-8 text. Save it as UTF-8 and try again.") from None
