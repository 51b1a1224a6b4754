"""Reading a CSV file, as spreadsheets save it, into rows. What could be read two ways is refused."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice, product
from typing import Any, Literal

from optio.domain.apps.fields import MAX_FIELDS, MAX_VALUE, DataField, FieldKind
from optio.domain.apps.names import SYSTEM_COLUMNS, identifier
from optio.domain.encoding import NotJson, from_json
from optio.domain.errors import Invalid, OptioError, TooLarge
from optio.domain.values import Record, storable

MAX_ROWS = 200_000
_SAMPLED_LINES = 50
_TRUTH = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
_QUANTITY = re.compile(r"[-\u2212(]?(?!0\d)\d[\d.,\s'\u2019]*([eE][-+]\d+)?\)?")
_NUMBER_WITH = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{groups} '\u2019]\d{{3}})+|\d*)([{mark}]\d+)?([eE][-+]?\d{{1,2}})?"
    )
    for mark, groups in ((".", ","), (",", "."))
}
_SPLIT_DATE = re.compile(r"(\d{1,4})[/.-](\d\d?)[/.-](\d{1,4})(?:[ T,]+(.+))?")
_DATES = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")

csv.field_size_limit(MAX_VALUE)


class Spelling(Record):
    """Needed only where a column's own values leave it open."""

    dates: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None


@dataclass(frozen=True)
class Sheet:
    line_numbers: list[int]
    columns: dict[str, list[str]]
    """By field name."""


def read(text: str) -> Sheet:
    if text.startswith("```"):
        raise Invalid("the file is wrapped in a Markdown fence. Remove the lines with ```.")
    declared = re.match(r'"?sep=(.)"?\r?\n', text)
    delimiter = declared[1] if declared else max(",;\t|", key=lambda mark: _evenness(text, mark))
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        filled = ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        lines = list(islice(filled, bool(declared), MAX_ROWS + _SAMPLED_LINES))
    except csv.Error as error:
        raise Invalid(f"line {reader.line_num} is not CSV ({error}). Check the quotes up to there.") from None
    if not lines:
        raise Invalid("the file is empty")
    (first, header), *body = _without_title(lines)
    if len(body) > MAX_ROWS:
        raise TooLarge(f"one import may hold {MAX_ROWS:,} rows at most")
    named = {position: field_name(head) for position, head in enumerate(header) if head.strip()}
    if len(named) > MAX_FIELDS + len(SYSTEM_COLUMNS):
        raise TooLarge(f"a table may have {MAX_FIELDS} fields at most")
    for name, count in Counter(named.values()).items():
        if count > 1:
            raise Invalid(f'line {first}: more than one column would be the field "{name}". Rename one.')
    for number, cells in body:
        if any(cell.strip() for position, cell in enumerate(cells) if position not in named):
            raise Invalid(f"line {number} has a value in a column that line {first} gives no name")
    columns = {
        name: [cells[position].strip() if position < len(cells) else "" for _, cells in body]
        for position, name in named.items()
    }
    _refuse_a_total(sheet := Sheet([number for number, _ in body], columns))
    return sheet


def _evenness(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first lines it splits alike, and into how many cells."""
    widths = Counter[int]()
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text[: 1 << 18], newline=""), delimiter=delimiter)
        widths.update(map(len, islice(reader, _SAMPLED_LINES)))
    most = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
    # One column whose values hold commas is still one column.
    return most if most[0] >= widths[1] or delimiter == "," else (0, 0)


def _without_title(lines: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Above a header of several columns, a line that fills only its first cell is a title."""
    sample = enumerate(lines[:_SAMPLED_LINES])
    start = next((index for index, (_, cells) in sample if any(map(str.strip, cells[1:]))), 0)
    is_a_table = 2 * sum(len(cells) > 1 for _, cells in lines[start:]) > len(lines) - start > 1
    return lines[start:] if is_a_table else lines


def _refuse_a_total(sheet: Sheet) -> None:
    columns = sheet.columns.values()
    if any(cells[1:] and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", cells[-1]) for cells in columns):
        for cells, mark in product(columns, ".,"):
            *parts, last = (_number(cell, mark) or 0 for cell in cells)
            if last and math.isclose(sum(parts), last):
                raise Invalid(f"line {sheet.line_numbers[-1]} is a total, and not a row. Remove it.")


def field_name(head: str) -> str:
    """`Reply Draft` is `reply_draft`. A name that PostgreSQL reserves gets a `_` after it."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", head) if not unicodedata.combining(char))
    name = "_".join(re.findall(r"\w+", plain.casefold()))
    for candidate in (name, f"{name}_", f"n_{name}") if name else ():
        with suppress(Invalid):
            return candidate if candidate in SYSTEM_COLUMNS else identifier(candidate)
    raise Invalid(
        f'the column "{head.strip()[:100]}" needs a name of up to 63 letters a-z, digits and spaces'
    )


def inferred(name: str, cells: Sequence[str], given: Spelling) -> DataField:
    """Text, unless every value has one reading as something else. So `007` and `1,234` lose nothing."""
    values, kinds = set(cells) - {""}, []
    if all(value.lower() in ("true", "false") for value in values):
        kinds = [FieldKind.BOOLEAN]
    elif all(_is_a_quantity(value) for value in values):
        if any("." in value or "," in value for value in values):
            kinds = [FieldKind.DECIMAL]
        elif all(value.lstrip("-\u2212").isdigit() for value in values):
            kinds = [FieldKind.INTEGER]
    elif all(re.search(r"\d\W|\W\d", value) for value in values):
        kinds = [FieldKind.DATE, FieldKind.DATETIME]
    for kind in kinds if values else ():
        with suppress(Invalid):
            values_of(Sheet([0] * len(values), {name: list(values)}), DataField(name=name, kind=kind), given)
            return DataField(name=name, kind=kind)
    is_long = any(len(value) > 200 or "\n" in value for value in values)
    return DataField(name=name, kind=FieldKind.LONG_TEXT if is_long else FieldKind.TEXT)


def _is_a_quantity(value: str) -> bool:
    """Not a code, a phone number or a sum in a currency, of which a number would lose a part."""
    return bool(_QUANTITY.fullmatch(value)) and sum(map(str.isdigit, value)) <= 15


def values_of(sheet: Sheet, field: DataField, given: Spelling) -> list[Any]:
    """The field's column, as it is stored."""
    cells = sheet.columns[field.name]
    spelling = Spelling(
        dates=given.dates or _date_order(field, cells), decimal=given.decimal or _mark(field, cells)
    )
    known: dict[str, Any] = {}
    for number, cell in zip(sheet.line_numbers, cells, strict=True):
        try:
            if cell not in known:
                known[cell] = field.accept(_value(field, cell, spelling) if cell else None)
        except OptioError as error:
            raise Invalid(f"line {number}: {error}") from None
    return [known[cell] for cell in cells]


def _value(field: DataField, cell: str, spelling: Spelling) -> Any:
    """What cannot be read is left as text, for the field to refuse."""
    choices = {choice.casefold(): choice for choice in field.options.choices or ()}
    match field.kind:
        case FieldKind.INTEGER | FieldKind.DECIMAL:
            readings = {_number(cell, mark) for mark in spelling.decimal or ".,"} - {None}
            if len(readings) > 1:
                raise Invalid(
                    f'field "{field.name}" could be two numbers. Give the decimal mark: --decimal . or ,'
                )
            return next(iter(readings), cell)
        case FieldKind.BOOLEAN:
            return _TRUTH.get(cell.lower(), cell)
        case FieldKind.DATE | FieldKind.DATETIME:
            times = {_time(cell, order) for order in ([spelling.dates] if spelling.dates else ["dmy", "mdy"])}
            if len(times := times - {None}) > 1:
                raise Invalid(
                    f'field "{field.name}" could be two dates. Give their order: --dates dmy or mdy'
                )
            written = time.isoformat() if (time := next(iter(times), None)) else cell
            return written.removesuffix("T00:00:00")
        case FieldKind.SELECT:
            return cell if cell in choices.values() else choices.get(cell.casefold(), cell)
        case FieldKind.MULTI_SELECT if not cell.startswith("["):
            items = filter(None, map(str.strip, re.split("[,;\n]", cell)))
            return [choices.get(item.casefold(), item) for item in items]
        case FieldKind.JSON | FieldKind.MULTI_SELECT:
            try:
                return storable(from_json(cell))
            except NotJson:
                raise Invalid(f'field "{field.name}" must be JSON') from None
    return cell.replace("\r\n", "\n")


def _number(cell: str, mark: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    text = re.sub(r"^\((.+)\)$", r"-\1", re.sub(r" ?[$€£¥] ?", "", text))
    if len(text) > 40 or not _NUMBER_WITH[mark].fullmatch(text) or not re.match(r"[-+]?[.,]?\d", text):
        return None
    number = Decimal(re.sub(rf"[^-\deE{mark}]", "", text).replace(mark, "."))
    return int(number) if number == int(number) and abs(number) < 2**63 else float(number)


def _mark(field: DataField, cells: Sequence[str]) -> Any:
    if field.kind not in (FieldKind.INTEGER, FieldKind.DECIMAL):
        return None
    marked = [cell for cell in set(cells) if "." in cell or "," in cell]
    fitting = [mark for mark in ".," if all(_number(cell, mark) is not None for cell in marked)]
    return fitting[0] if len(fitting) == 1 else None if marked else "."


def _date_order(field: DataField, cells: Sequence[str]) -> Any:
    if field.kind not in (FieldKind.DATE, FieldKind.DATETIME):
        return None
    fitting = [order for order in ("dmy", "mdy") if all(_time(cell, order) for cell in set(cells) if cell)]
    return fitting[0] if len(fitting) == 1 else None


def _iso(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None


def _time(cell: str, order: str) -> datetime | None:
    if time := _iso(cell):
        return time
    if not (found := _SPLIT_DATE.fullmatch(cell)):
        return _parsed(cell, _DATES)
    first, second, third, clock = found.groups()
    if len(first) == 4:
        year, month, day = first, second, third
    elif order == "dmy":
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    date = _iso(f"{year}-{month:0>2}-{day:0>2}") if len(year) == 4 else None
    if not date or not clock:
        return date
    return datetime.combine(date, hour.time()) if (hour := _parsed(clock, _CLOCKS)) else None


def _parsed(text: str, formats: Sequence[str]) -> datetime | None:
    for each in formats:
        with suppress(ValueError):
            return datetime.strptime(text, each)  # noqa: DTZ007 - with no zone, a field takes it as UTC
    return None
