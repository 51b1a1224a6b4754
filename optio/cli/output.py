"""What the commands print. Text from users and agents stays text: it cannot steer the terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

from optio.cli.client import Json
from optio.domain.text import plain, to_the_cent


def say(text: str) -> None:
    """Print a result."""
    print(plain(text), flush=True)


def note(text: str) -> None:
    """Print a remark, which a pipe does not carry."""
    print(plain(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def say_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [[_cell(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def say_rows(
    rows: Sequence[Json], as_json: bool, heads: Sequence[str], cells: Callable[[Json], Sequence[object]]
) -> None:
    if as_json:
        say_json(rows)
    elif rows:
        say_table(heads, map(cells, rows))
    else:
        note("There are none.")


def usd(amount: str | None) -> str | None:
    return amount and to_the_cent(Decimal(amount))


def minute(instant: str | None) -> str | None:
    return instant and instant[:16].replace("T", " ")


def _cell(value: object) -> str:
    return "-" if value is None else " ".join(plain(str(value)).split())
