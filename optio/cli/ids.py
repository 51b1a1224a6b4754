"""Ids, which may be cut to any start that is unique."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument

from optio.cli.client import Client, Json
from optio.domain.errors import Invalid, NotFound, OptioError
from optio.domain.text import first_line, plain


def _suggest(incomplete: str) -> list[tuple[str, str]]:
    """For the shell's completion, which has only the environment to find the server by."""
    token = os.environ.get("OPTIO_TOKEN") or os.environ.get("OPTIO_ADMIN_TOKEN")
    folder = os.environ.get("OPTIO_DATA_DIR")
    try:
        client = Client.find(os.environ.get("OPTIO_SERVER"), token, Path(folder) if folder else None)
        found = client.get("/api/tasks/search", type="run", idPrefix=incomplete or None, limit=20)["tasks"]
    except OptioError:
        return []
    length = max(8, len(incomplete))
    return [(task["id"][:length], _harmless(task["title"])) for task in found]


def _harmless(title: str) -> str:
    """Zsh evaluates a description."""
    return re.sub(r"[^\w .,-]", "", first_line(plain(title), 60))


TaskId = Annotated[
    str, Argument(metavar="ID", help="The task's id, or enough of its start.", autocompletion=_suggest)
]
TaskIds = Annotated[
    list[str],
    Argument(metavar="ID...", help="Each task's id, or enough of its start.", autocompletion=_suggest),
]


def full_id(client: Client, text: str) -> str:
    prefix = text.strip().lower()
    if not re.fullmatch(r"[0-9a-f][0-9a-f-]{0,35}", prefix):
        raise Invalid("That is not a task's id. `optio ls` lists them.")
    match client.get("/api/tasks/search", type="run", idPrefix=prefix, limit=2)["tasks"]:
        case [task]:
            return str(task["id"])
        case []:
            raise NotFound(f"No task's id starts with {prefix}. `optio ls` lists them.")
        case _:
            raise Invalid(f"Several ids start with {prefix}. Give more of it; `optio ls --json` has it all.")


def with_prefix(rows: list[Json], text: str) -> list[Json]:
    """It takes four characters, so that a mistyped name is not read as an id."""
    prefix = text.strip().lower()
    return [row for row in rows if len(prefix) >= 4 and row["id"].startswith(prefix)]
