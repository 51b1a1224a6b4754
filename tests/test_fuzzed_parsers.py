"""Whatever they are given, Optio's own parsers answer or refuse. They never crash."""

import asyncio
import csv
import io
import tracemalloc
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optio.domain import templates, webhooks
from optio.domain.apps import sheets
from optio.domain.apps.fields import DataField, FieldKind
from optio.domain.errors import Invalid
from optio.domain.values import storable
from optio.gateway.git import read_commands
from tests.domain import quick


def made_of(*pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map(pieces[0][:0].join)


@quick
@given(
    made_of(
        *(
            "{{",
            "}}",
            "{{a}}",
            "{{#if a}}",
            "{{#if b.0}}",
            "{{else}}",
            "{{/if}}",
            "#if ",
            "a",
            "b",
            ".",
            " ",
            "\n",
        ),
        *("{{b.²}}", "{{b.-1}}", "{{a.0.x}}", "{{b." + "9" * 5000 + "}}"),
    )
)
def test_a_template_that_passes_its_check_renders(template):
    try:
        templates.checked(template)
    except Invalid:
        return
    assert isinstance(templates.render(template, {"a": "x", "b": [None, {"x": 1.5}]}).text, str)


CELLS = made_of(
    *(
        "1",
        "0",
        "12",
        "2024",
        "9" * 400,
        "9" * 5000,
        "²",
        "٣",
        ",",
        ".",
        "-",
        "/",
        ":",
        " ",
        "e",
        "e999",
        "%",
        "$",
    ),
    *(
        "(",
        ")",
        "nan",
        "inf",
        "true",
        "Total",
        "[",
        "[" * 2000,
        "]",
        '"\\u0000"',
        '"\\ud800"',
        "T",
        "Z",
        "+23:59",
    ),
    *("0001-01-01", "9999-12-31", "T00:00", "T23:59", "31/12/2024", "Jan", "\n", '"'),
    most=4,
)


@quick
@given(st.lists(CELLS, min_size=1, max_size=3))
def test_any_column_is_read_as_values_that_can_be_stored_or_is_refused(cells):
    file = io.StringIO()
    csv.writer(file).writerows([["key", "x"], *(["k", cell] for cell in cells)])
    with suppress(Invalid):
        sheet = sheets.read(file.getvalue())
        fields = [sheets.inferred("x", sheet.columns["x"], sheets.Spelling())]
        for kind in FieldKind:
            with suppress(ValueError):  # a kind that needs options
                fields.append(DataField(name="x", kind=kind))
        for field in fields:
            with suppress(Invalid):
                values = sheets.values_of(sheet, field, sheets.Spelling())
                assert len(values) == len(cells)
                assert b"\\u0000" not in msgspec.json.encode(values).replace(b"\\\\", b"")


@quick
@given(made_of("a", "b", "1", ",", ";", "\t", '"', "\n", "\r", "\r\n", "sep=", " ", "Total", "\x0c", most=20))
def test_any_file_is_a_rectangle_or_is_refused(text):
    with suppress(Invalid):
        sheet = sheets.read(text)
        assert {len(cells) for cells in sheet.columns.values()} == {len(sheet.line_numbers)}


COMMAND = b"0" * 40 + b" " + b"a" * 40 + b" refs/heads/x"


def packet(data):
    return b"%04x%s" % (len(data) + 4, data)


async def commands_in(data):
    body = asyncio.StreamReader()
    body.feed_data(data)
    body.feed_eof()
    return await read_commands(body)


@quick
@given(
    made_of(
        *(packet(COMMAND + ending) for ending in (b"", b"\n", b"\0 report-status", b"\xff")),
        *(
            b"0000",
            b"0001",
            b"0004",
            b"ffff",
            b"-001",
            b"0x00",
            b"+0_0",
            b"00",
            b"\xff",
            packet(b"shallow x"),
        ),
        most=4,
    )
)
def test_a_push_is_read_up_to_its_flush_or_is_refused(data):
    with suppress(Invalid):
        commands = asyncio.run(commands_in(data))
        assert commands == [("a" * 40, "refs/heads/x")] * len(commands)
        assert b"0000" in data.replace(COMMAND, b"")


async def test_a_push_of_endless_commands_is_refused():
    assert len(await commands_in(packet(COMMAND) * 1000 + b"0000")) == 1000
    with pytest.raises(Invalid):
        await commands_in(packet(COMMAND) * 1001 + b"0000")


@quick
@given(
    made_of(
        *(
            b'{"a":',
            b"}",
            b"[",
            b"[" * 5000,
            b"1e999",
            b"9" * 5000,
            b"NaN",
            b'"\\u0000"',
            b'"\\ud800"',
            b"\xff",
        ),
        *(b"\0", b"payload=", b"a=", b"&", b"%00", b"%ff", b"\xef\xbb\xbf", b"1"),
        most=4,
    ),
    st.sampled_from(["application/json", "application/x-www-form-urlencoded", "text/plain"]),
    st.sampled_from(["", "utf-16", "latin-1", "rot13", "idna", "unicode_escape", "undefined", "x"]),
)
def test_a_webhooks_body_can_be_stored_or_is_refused(body, kind, charset):
    try:
        read = webhooks.read_body(body, f"{kind}; charset={charset}" if charset else kind)
    except Invalid:
        return
    assert msgspec.json.decode(msgspec.json.encode(storable(read))).keys() == read.keys()


def test_a_header_of_empty_columns_does_not_widen_every_row():
    tracemalloc.start()
    try:
        assert sheets.read("a" + "," * 20_000 + "\n" + "x\n" * 2000).columns == {"a": ["x"] * 2000}
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
