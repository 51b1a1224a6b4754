"""The fields of data tables, and the values that fit them. No message here quotes a value."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from optio.domain.apps.names import Identifier, distinct
from optio.domain.encoding import to_json
from optio.domain.errors import Invalid, TooLarge
from optio.domain.values import Record

MAX_FIELDS = 100
MAX_VALUE = 1 << 20
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_EMAIL = re.compile(r"[^\s@]+@[^\s@.]+(\.[^\s@.]+)+")
_URL = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)


class FieldKind(StrEnum):
    TEXT = "text"
    LONG_TEXT = "long_text"
    INTEGER = "integer"
    DECIMAL = "decimal"
    BOOLEAN = "boolean"
    DATE = "date"
    DATETIME = "datetime"
    JSON = "json"
    SELECT = "select"
    MULTI_SELECT = "multi_select"
    RELATION = "relation"
    EMAIL = "email"
    URL = "url"


TEXTUAL = (FieldKind.TEXT, FieldKind.LONG_TEXT, FieldKind.SELECT, FieldKind.EMAIL, FieldKind.URL)
_EXPECTED = {
    FieldKind.INTEGER: "a whole number",
    FieldKind.DECIMAL: "a number",
    FieldKind.BOOLEAN: "true or false",
    FieldKind.DATE: "a date, as YYYY-MM-DD",
    FieldKind.DATETIME: "a date and time in ISO 8601",
    FieldKind.RELATION: "a row's id",
    FieldKind.EMAIL: "an email address",
    FieldKind.URL: "an http or https address",
}

Choices = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=200)]],
    Field(max_length=1000),
    AfterValidator(distinct),
]


class Options(Record):
    model_config = ConfigDict(extra="forbid")

    choices: Choices | None = Field(None, exclude_if=lambda value: value is None)
    relation_table: Identifier | None = Field(None, exclude_if=lambda value: value is None)


class DataField(Record):
    name: Identifier
    kind: FieldKind
    required: bool = False
    options: Options = Field(default_factory=lambda: Options())

    @model_validator(mode="after")
    def _has_its_options(self) -> Self:
        if self.kind in (FieldKind.SELECT, FieldKind.MULTI_SELECT) and not self.options.choices:
            raise Invalid(f"a {self.kind} field needs options.choices")
        if self.kind is FieldKind.RELATION and not self.options.relation_table:
            raise Invalid("a relation field needs options.relationTable")
        return self

    def accept(self, value: Any) -> Any:
        """The value as it is stored, in JSON's types."""
        if value is None or value == "":
            if self.required:
                raise Invalid(f'field "{self.name}" is required')
            return None
        if (fitted := self._fitted(value)) is None:
            raise Invalid(f'field "{self.name}" must be {self._expected}')
        if isinstance(value, str | list | dict) and len(to_json(value)) > MAX_VALUE:
            raise TooLarge(f'field "{self.name}" may hold 1 MiB at most')
        return fitted

    def comparable(self, value: Any) -> Any:
        """For a filter, which may look for text that no row could hold."""
        return value if self.kind in TEXTUAL and isinstance(value, str) else self.accept(value)

    @property
    def _expected(self) -> str:
        if self.kind in (FieldKind.SELECT, FieldKind.MULTI_SELECT):
            choices = ", ".join(self.options.choices or ())
            return f"{'one of' if self.kind is FieldKind.SELECT else 'a list from'}: {choices}"
        return _EXPECTED.get(self.kind, "text")

    def _fitted(self, value: Any) -> Any:
        choices = self.options.choices or ()
        match self.kind, value:
            case (FieldKind.TEXT | FieldKind.LONG_TEXT, str()) | (FieldKind.BOOLEAN, bool()):
                return value
            case FieldKind.JSON, _:
                return value
            case _, bool():
                return None
            case FieldKind.INTEGER, int() | float() if abs(value) < 2**63 and value == int(value):
                return int(value)
            case FieldKind.DECIMAL, int() | float() if abs(value) < float("inf"):
                return value
            case FieldKind.SELECT, str() if value in choices:
                return value
            case FieldKind.MULTI_SELECT, list() if all(item in choices for item in value):
                return list(dict.fromkeys(value))
            case FieldKind.RELATION, str() if _UUID.fullmatch(value):
                return value.lower()
            case FieldKind.EMAIL, str() if _EMAIL.fullmatch(value):
                return value
            case FieldKind.URL, str() if _URL.fullmatch(value):
                return value
            case FieldKind.DATE, str() if _DATE.fullmatch(value):
                with suppress(ValueError):
                    return date.fromisoformat(value).isoformat()
            case FieldKind.DATETIME, str():
                with suppress(ValueError, OverflowError):
                    time = datetime.fromisoformat(value)
                    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat()
        return None


SYSTEM_FIELDS = [
    DataField.model_construct(name=name, kind=kind)
    for name, kind in {
        "id": FieldKind.RELATION,
        "created_at": FieldKind.DATETIME,
        "updated_at": FieldKind.DATETIME,
        "created_by_kind": FieldKind.TEXT,
        "created_by_id": FieldKind.TEXT,
    }.items()
]


class Shape(Record):
    name: Identifier
    display_name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    fields: list[DataField] = Field(max_length=MAX_FIELDS)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        distinct(self.field_names)
        self.display_name = self.display_name or self.name.replace("_", " ").capitalize()
        return self

    @property
    def field_names(self) -> list[str]:
        return [field.name for field in self.fields]

    def accept(self, values: Mapping[str, Any], *, is_patch: bool) -> dict[str, Any]:
        for name in values.keys() - self.field_names:
            raise self.no_field(name)
        given = (field for field in self.fields if not is_patch or field.name in values)
        return {field.name: field.accept(values.get(field.name)) for field in given}

    def no_field(self, name: object) -> Invalid:
        return Invalid(f'table "{self.name}" has no field "{str(name)[:100]}" that can be used here')


def as_uuid(text: str) -> UUID | None:
    return UUID(text) if _UUID.fullmatch(text) else None


def row_id(text: str) -> UUID:
    if not (found := as_uuid(text)):
        raise Invalid("id must be a uuid")
    return found
