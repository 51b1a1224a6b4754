"""The template dialect: `{{name}}`, `{{a.b.0}}`, and `{{#if x}}…{{else}}…{{/if}}`.

A template is parsed once, before any value is seen, so a value can never add a tag.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator

from optio.domain.errors import Invalid
from optio.domain.values import MAX_PROMPT, Prompt

MAX_NESTING = 20
ABSENT: Any = object()

_PATH = r"[\w-]+(?:\.[\w-]+)*"
_TAG = re.compile(
    rf"\{{\{{\s*(?:#if\s+(?P<test>{_PATH})|(?P<otherwise>else)|(?P<end>/if)|(?P<name>{_PATH})|[#/][^{{}}]*+)\s*\}}\}}"
)


@dataclass(frozen=True)
class Rendered:
    text: str
    missing: list[str]
    """Names that were not supplied. Their tags stay as written."""


@dataclass(frozen=True)
class _Value:
    path: str
    tag: str


@dataclass
class _If:
    path: str
    offset: int
    branches: list[list["_Node"]] = field(default_factory=lambda: [[]])


_Node = str | _Value | _If


def render(template: str, values: Mapping[str, Any]) -> Rendered:
    missing: dict[str, None] = {}
    pieces, size = [], 0
    for piece in _pieces(_parse(template), values, missing):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_PROMPT:
            raise Invalid(f"With these values the template gives more than {MAX_PROMPT:,} characters.")
    return Rendered("".join(pieces), list(missing))


def names_in(template: str) -> set[str]:
    paths = (tag["name"] or tag["test"] for tag in _TAG.finditer(template))
    return {path.partition(".")[0] for path in paths if path}


def look_up(values: Any, path: str) -> Any:
    """Walk a dotted path through JSON. `ABSENT` if it leads nowhere."""
    for key in path.split("."):
        if isinstance(values, Mapping) and key in values:
            values = values[key]
        elif isinstance(values, list) and re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(values):
            values = values[int(key)]
        else:
            return ABSENT
    return values


def is_true(value: Any) -> bool:
    return value is not ABSENT and bool(value) and value not in ("false", "0")


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ",".join(map(as_text, value))
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _pieces(nodes: list[_Node], values: Mapping[str, Any], missing: dict[str, None]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield node
        elif isinstance(node, _If):
            then, otherwise = [*node.branches, []][:2]
            yield from _pieces(then if is_true(look_up(values, node.path)) else otherwise, values, missing)
        elif (value := look_up(values, node.path)) is ABSENT:
            missing[node.path] = None
            yield node.tag
        else:
            yield as_text(value)


def _parse(template: str) -> list[_Node]:
    def fault(offset: int, problem: str) -> Invalid:
        line = template.count("\n", 0, offset) + 1
        return Invalid(f"Line {line} of the template: {problem}.")

    blocks, position = [_If("", 0)], 0
    for tag in _TAG.finditer(template):
        nodes = blocks[-1].branches[-1]
        nodes.append(template[position : tag.start()])
        position = tag.end()
        if tag["name"]:
            nodes.append(_Value(tag["name"], tag[0]))
        elif tag["test"]:
            if len(blocks) > MAX_NESTING:
                raise fault(tag.start(), f"blocks may nest {MAX_NESTING} deep at most")
            blocks.append(_If(tag["test"], tag.start()))
            nodes.append(blocks[-1])
        elif not tag.lastgroup:
            raise fault(tag.start(), f"{tag[0][:60]} is not a tag; the only block is {{{{#if name}}}}")
        elif len(blocks) == 1:
            raise fault(tag.start(), f"{tag[0]} has no {{{{#if}}}} before it")
        elif tag["end"]:
            blocks.pop()
        elif len(blocks[-1].branches) == 2:
            raise fault(tag.start(), "a block may have only one {{else}}")
        else:
            blocks[-1].branches.append([])
    if len(blocks) > 1:
        raise fault(blocks[-1].offset, f"{{{{#if {blocks[-1].path}}}}} is never closed with {{{{/if}}}}")
    return [*blocks[0].branches[0], template[position:]]


def checked(template: str) -> str:
    _parse(template)
    return template


Template = Annotated[Prompt, AfterValidator(checked)]
