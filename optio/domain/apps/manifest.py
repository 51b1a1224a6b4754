"""An app's manifest, its task templates, and the inputs that those take."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, FiniteFloat, model_validator

from optio.domain.apps.names import WHITESPACE, Identifier, Key, Trimmed, distinct
from optio.domain.errors import Invalid, TooLarge
from optio.domain.values import Record

PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")
MAX_SOURCE_BYTES = 2 << 20


class Exact(Record):
    model_config = ConfigDict(strict=True, extra="forbid", validate_by_name=False, from_attributes=False)


def whole(number: float) -> float:
    """As JavaScript shows it: with no `.0`."""
    return int(number) if abs(number) < 1e21 and number == int(number) else number


Bound = Annotated[int | FiniteFloat, AfterValidator(whole)]
Names = Annotated[list[Identifier], Field(max_length=20), AfterValidator(distinct)]


class Choice(Exact):
    type: Literal["choice"]
    options: list[Annotated[str, Field(min_length=1, max_length=100)]] = Field(min_length=1, max_length=20)

    def accept(self, value: object) -> object:
        if value not in self.options:
            raise Invalid(f"must be one of: {', '.join(self.options)}")
        return value


class Number(Exact):
    type: Literal["number"]
    min: Bound | None = None
    max: Bound | None = None

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise Invalid("min is above max")
        return self

    def accept(self, value: object) -> object:
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise Invalid("must be a number")
        if self.min is not None and value < self.min:
            raise Invalid(f"must be at least {self.min}")
        if self.max is not None and value > self.max:
            raise Invalid(f"must be at most {self.max}")
        return value


class Text(Exact):
    type: Literal["text"]
    max_length: int = Field(200, ge=1, le=200)

    def accept(self, value: object) -> object:
        if not isinstance(value, str):
            raise Invalid("must be text")
        if not 1 <= len(text := value.strip(WHITESPACE)) <= self.max_length:
            raise Invalid(f"must be 1 to {self.max_length} characters")
        return text


Input = Annotated[Choice | Number | Text, Field(discriminator="type")]


class Template(Exact):
    agent: Annotated[str, Field(min_length=1, max_length=120), Trimmed]
    title: Annotated[str, Field(min_length=1, max_length=200), Trimmed]
    instructions: Annotated[str, Field(min_length=1, max_length=4000), Trimmed]
    table: Identifier | None = None
    fields: Names = Field(default_factory=list)
    inputs: dict[Key, Input] = Field(default_factory=dict, max_length=5)
    writes: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.table) != bool(self.fields):
            raise Invalid("table and fields come together, or not at all")
        if others := [name for name in self.writes if name not in self.fields]:
            raise Invalid(f"writes names {', '.join(others)}, which fields does not")
        return self

    def says_the_same_as(self, other: "Template | None") -> bool:
        return other is not None and self.model_dump() == other.model_dump()

    def accept(self, given: object) -> dict[str, Any]:
        """The inputs as they are used, in declared order."""
        given = {} if given is None and not self.inputs else given
        if not isinstance(given, dict):
            raise Invalid("task inputs must be an object")
        for name in given:
            if name not in self.inputs:
                raise Invalid(f'task input "{name[:100]}" is not declared')
        accepted = {}
        for name, declared in self.inputs.items():
            if name not in given:
                raise Invalid(f'task input "{name}" is required')
            try:
                accepted[name] = declared.accept(given[name])
            except Invalid as error:
                raise Invalid(f'task input "{name}" {error}') from None
        return accepted


class DeclaredTable(Exact):
    name: Identifier
    access: Literal["read", "readwrite"] = "read"


class Manifest(Exact):
    name: Annotated[str, Field(min_length=1, max_length=120), Trimmed]
    slug: str = Field(pattern=r"^[a-z][a-z0-9-]{1,48}$")
    description: Annotated[str, Field(max_length=2000)] | None = None
    icon: Annotated[str, Field(max_length=16)] | None = None
    surfaces: list[Literal["page"]] = Field(default=["page"], max_length=1)
    tables: list[DeclaredTable] = Field(max_length=50)
    tasks: dict[Key, Template] = Field(default_factory=dict, max_length=10, exclude_if=lambda map_: not map_)

    @property
    def table_names(self) -> list[str]:
        return [table.name for table in self.tables]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        distinct(self.table_names)
        for key, template in self.tasks.items():
            if template.table and template.table not in self.table_names:
                raise Invalid(f'task template "{key}" uses table "{template.table}", which is not in tables')
            known = [f"row.{name}" for name in template.fields]
            known += [f"input.{name}" for name in template.inputs]
            for part in ("title", "instructions"):
                for found in PLACEHOLDER.finditer(getattr(template, part)):
                    if found[1].strip(WHITESPACE) not in known:
                        raise Invalid(f'unknown placeholder {found[0]} in task "{key}" {part}')
        return self

    def require_fields(self, existing: Mapping[str, Collection[str]]) -> None:
        """Given each existing table's fields. A table that is yet to be made passes."""
        for key, template in self.tasks.items():
            has = existing.get(template.table or "", template.fields)
            if missing := [name for name in template.fields if name not in has]:
                raise Invalid(
                    f'task template "{key}" names field(s) {", ".join(missing)} '
                    f'that table "{template.table}" does not have'
                )


def require_page(source: str) -> None:
    if len(source.encode()) > MAX_SOURCE_BYTES:
        raise TooLarge("an app's source may be 2 MiB at most")
    if not re.search(r"<(html|body|script)\b", source, re.IGNORECASE | re.ASCII):
        raise Invalid("the source must be HTML, with an <html>, <body> or <script> tag")
