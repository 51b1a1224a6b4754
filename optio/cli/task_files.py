"""Reading and writing the YAML of `optio apply`, and finding the line that an error is about."""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean
from ruamel.yaml.scalarstring import LiteralScalarString

from optio.domain.errors import Invalid

MAX_BYTES = 4 << 20
MAX_VALUES = 200_000
"""Counted with aliases expanded, since a few lines of them can stand for gigabytes."""
MAX_DEPTH = 30

_QUOTE_IT = "A value that starts with *, @ or {{, or that holds a colon, needs quotes."

Path = tuple[str | int, ...]


class _Constructor(RoundTripConstructor):
    pass


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # a date stays text


@dataclass
class TaskFile:
    name: str
    content: dict[str, list[Any]] = field(default_factory=dict)
    _lines: dict[Path, int] = field(default_factory=dict)

    def error(self, path: Sequence[str | int], message: str) -> Invalid:
        nearest = (tuple(path[:length]) for length in range(len(path), 0, -1))
        line = next((self._lines[known] for known in nearest if known in self._lines), 1)
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        return Invalid(f"{self.name}:{line}: {place}: {message}" if place else f"{self.name}: {message}")

    def add(self, document: Any) -> None:
        if not isinstance(document, dict):
            raise self.error((), "It must hold `tasks:`, `templates:` or `repos:`.")
        for section, entries in document.items():
            self._note((section,), document, section)
            if not isinstance(entries, list | None):
                raise self.error((section,), "must be a list, with a dash before each entry")
            known = self.content.setdefault(str(section), [])
            for index, entry in enumerate(entries or []):
                self._note(path := (section, len(known)), entries, index)
                known.append(self._plain(entry, path))

    def _plain(self, value: Any, path: Path) -> Any:
        if len(path) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            raise self.error(path[:3], f"A file may hold {MAX_VALUES:,} values, nested {MAX_DEPTH} deep.")
        if isinstance(value, dict | list):
            keys = list(value) if isinstance(value, dict) else range(len(value))
            if not all(isinstance(key, str | int) for key in keys):
                raise self.error(path, _QUOTE_IT)
            for key in keys:
                self._note((*path, key), value, key)
            items = [self._plain(value[key], (*path, key)) for key in keys]
            return dict(zip(map(str, keys), items, strict=True)) if isinstance(value, dict) else items
        if not isinstance(value, str | int | float | None) or (
            isinstance(value, float) and not math.isfinite(value)
        ):
            raise self.error(path, "must be text, a number, true, false or null")
        return bool(value) if isinstance(value, ScalarBoolean) else value

    def _note(self, path: Path, parent: Any, key: str | int) -> None:
        place = (parent.lc.data or {}).get(key)  # a merged key has none
        self._lines[path] = place[0] + 1 if place else self._lines.get(path[:-1], 1)


def read(name: str, data: bytes) -> TaskFile:
    if len(data) > MAX_BYTES:
        raise Invalid(f"{name} is larger than {MAX_BYTES >> 20} MB.")
    file, yaml = TaskFile(name), YAML()
    yaml.Constructor = _Constructor
    try:
        for document in yaml.load_all(data):
            if document is not None:
                file.add(document)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "Indent with spaces." if "\\t" in str(error.problem) else _QUOTE_IT
        raise Invalid(f"{name}:{line}: This is not YAML: {error.problem}. {advice}") from None
    except RecursionError:
        raise Invalid(f"{name} nests deeper than {MAX_DEPTH} levels.") from None
    except (YAMLError, ValueError) as error:
        raise Invalid(f"{name} is not YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not any(file.content.values()):
        raise Invalid(f"{name} defines nothing. It needs `tasks:`, `templates:` or `repos:`.")
    return file


def write(content: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 1 << 20
    yaml.dump(_readable(content), text)
    return text.getvalue()


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_readable, value))
    # A block cannot escape anything, and its first line sets its indentation.
    fits_a_block = (
        isinstance(value, str) and re.match(r"\S.*\n", value) and re.sub("[\n\t]", "", value).isprintable()
    )
    return LiteralScalarString(value) if fits_a_block else value
