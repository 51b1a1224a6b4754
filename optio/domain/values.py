"""The base of every record that is stored as JSON or sent over the wire, and the field types they share."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel

from optio.domain.addresses import branch_name, repo_url
from optio.domain.errors import Invalid

MAX_PROMPT = 500_000
MAX_DEPTH = 32


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        from_attributes=True,
        use_attribute_docstrings=True,
    )


RecordT = TypeVar("RecordT", bound=Record)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise Invalid("must not be blank")
    return text


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise Invalid("must be in the years 1 to 9999, in UTC") from None


def dollars(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def instant(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


Instant = Annotated[datetime, PlainSerializer(instant, return_type=str, when_used="json")]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, Field(max_length=500), AfterValidator(_not_blank), AfterValidator(str.strip)]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT), AfterValidator(_not_blank)]
RepoUrl = Annotated[str, Field(max_length=1000), AfterValidator(repo_url)]
Branch = Annotated[str, AfterValidator(branch_name)]
Priority = Annotated[int, Field(ge=1, le=1000)]
Retries = Annotated[int, Field(ge=0, le=10)]
MaxTurns = Annotated[int, Field(ge=1, le=10_000)]
ModelName = Annotated[str, Field(pattern=r"^\w[\w.:/@\[\]-]{0,199}$")]
Money = Annotated[Decimal, PlainSerializer(dollars, return_type=str, when_used="json")]
Budget = Annotated[Money, Field(ge=Decimal("0.000001"), le=1_000_000)]
ShellScript = Annotated[
    str,
    Field(max_length=30_000),  # Linux takes 128 KiB in one argument
    AfterValidator(_not_blank),
    AfterValidator(lambda script: script.replace("\r\n", "\n")),
]


def narrowed(record: RecordT, base: type[RecordT]) -> RecordT:
    """A copy with only the fields of that base class."""
    return base(**{name: getattr(record, name) for name in base.model_fields})


def patched(record: RecordT, patch: Mapping[str, Any]) -> RecordT:
    """A copy with the given fields replaced whole, checked like a new record."""
    return record.model_validate(record.model_dump(exclude_defaults=True) | dict(patch))


def storable(value: Any, depth: int = MAX_DEPTH) -> Any:
    """The same JSON value, if PostgreSQL can hold it."""
    if isinstance(value, str) and "\0" in value:
        raise Invalid("Text may not hold the NUL character.")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise Invalid("A number is out of range.")
    if isinstance(value, dict | list):
        if not depth:
            raise Invalid(f"JSON may nest {MAX_DEPTH} deep at most.")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            storable(item, depth - 1)
    return value


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, with the field's name and without its value, which may be a secret."""
    field = ".".join(str(part) for part in problem["loc"] if part not in ("body", "query", "path", "header"))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else str(message)
