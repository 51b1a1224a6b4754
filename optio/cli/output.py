"""What the commands print. Text from users and agents stays text: it cannot steer the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # a whole colour or cursor sequence, which would leave litter
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"  # controls, and changes of writing direction
)


def say(text: str) -> None:
    """Print a result."""
    print(_ESCAPES.sub("", text), flush=True)


def note(text: str) -> None:
    """Print a remark, which a pipe does not carry."""
    print(_ESCAPES.sub("", text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def say_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [[_cell(value) for value in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None else " ".join(_ESCAPES.sub("", str(value)).split())
