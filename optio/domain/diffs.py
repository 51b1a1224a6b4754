"""Git's unified diff, as files and numbered lines."""

import re
from typing import Literal, NamedTuple

from pydantic import Field

from optio.domain.values import Record

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_NOTES = {
    "new file": "added",
    "deleted file": "deleted",
    "Binary files": "binary",
    "new mode": "mode changed",
}


class Line(NamedTuple):
    kind: Literal["hunk", "added", "removed", "same"]
    old: int | None
    new: int | None
    text: str


class FileChange(Record):
    path: str
    notes: list[str] = Field(default_factory=list)
    additions: int = 0
    deletions: int = 0
    lines: list[Line] = Field(default_factory=list, exclude=True)


def files_of(patch: str) -> list[FileChange]:
    return [_file(part) for part in re.split(r"(?m)^diff --git ", patch)[1:]]


def _file(part: str) -> FileChange:
    names, *rows = part.removesuffix("\n").split("\n")
    # Unless it was renamed, both halves are the same path, which may hold spaces.
    change = FileChange(path=names[len(names) // 2 + 1 :].strip('"').removeprefix("b/"))
    old = new = 0
    for row in rows:
        if hunk := _HUNK.match(row):
            old, new = map(int, hunk.groups())
            change.lines.append(Line("hunk", None, None, row))
        elif not change.lines:
            change.notes += [note for start, note in _NOTES.items() if row.startswith(start)]
            if row.startswith("rename from "):
                change.notes.append(f"renamed from {row.removeprefix('rename from ')}")
            elif row.startswith("rename to "):
                change.path = row.removeprefix("rename to ")
        elif row.startswith("+"):
            change.lines.append(Line("added", None, new, row[1:]))
            new, change.additions = new + 1, change.additions + 1
        elif row.startswith("-"):
            change.lines.append(Line("removed", old, None, row[1:]))
            old, change.deletions = old + 1, change.deletions + 1
        elif row.startswith(" "):
            change.lines.append(Line("same", old, new, row[1:]))
            old, new = old + 1, new + 1
    return change
