"""CSV files as spreadsheets save them, and the commands for apps and data."""

import json

import pytest

from optio.domain.apps import sheets
from optio.domain.apps.fields import DataField
from optio.domain.errors import Invalid
from tests.apps.support import SOURCE, manifest, refused


@pytest.mark.parametrize(
    "text",
    [
        'name,unit_price\nZoë,"1,5"\n',
        "Name;Unit Price\r\nZoë;1,5\r\n;\r\n",
        "sep=|\n NAME |unit-price|\n\n Zoë |1,5|",
        "Prices, 2024\t\n\t\nname\tunit price\rZoë\t1,5\r",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert sheets.read(text).columns == {"name": ["Zoë"], "unit_price": ["1,5"]}


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("decimal", ["1,234", "$1,234.50", "(2)"], [1234, 1234.5, -2]),
        ("decimal", ["1.234", "1\xa0234,5"], [1234, 1234.5]),
        ("decimal", ["1", "1.234"], "line 3: .* could be two numbers"),
        ("integer", ["1.5"], "line 2: .* whole number"),
        ("date", ["01/02/2024", "13/02/2024", "3 Feb 2024"], ["2024-02-01", "2024-02-13", "2024-02-03"]),
        ("date", ["01/02/2024"], "line 2: .* could be two dates"),
        ("datetime", ["2/13/2024 1:05 PM"], ["2024-02-13T13:05:00+00:00"]),
        ("boolean", ["TRUE", "no"], [True, False]),
        ("multi_select", ["a; B"], [["a", "b"]]),
    ],
)
def test_a_column_is_read_by_its_kind_or_refused_where_it_is_ambiguous(kind, cells, expected):
    sheet = sheets.read("x\n" + "".join(f'"{cell}"\n' for cell in cells))
    field = DataField(name="x", kind=kind, options={"choices": ["a", "b"]})
    if isinstance(expected, str):
        with pytest.raises(Invalid, match=expected):
            sheets.values_of(sheet, field, sheets.Spelling())
    else:
        assert sheets.values_of(sheet, field, sheets.Spelling()) == expected


def test_an_import_makes_its_table_updates_by_key_and_is_all_or_nothing(optio, cli, tmp_path):
    file, path = tmp_path / "people.csv", "/tables/people/import"
    file.write_text(
        '\ufeffID,Zip,Order,Since,Note\r\n1,007,2.5,2024-02-01,"a\r\nb"\r\n2,100,,,\r\n', newline=""
    )
    made = "source_id (integer), zip (text), order_ (decimal), since (date), note (long_text)"
    assert made in cli("data", "import", "people", file).stdout
    update = {"csv": "id,since\n2,01/02/2024\n3,\n", "key": "ID"}
    refused(optio, path, update, "invalid: line 2: …")
    refused(optio, path, update | {"csv": "id\n4\n4\n"}, "invalid: lines 2 and 3 …")
    refused(
        optio, path, {"csv": "id\n4\nfive\n"}, 'invalid: line 3: field "source_id" must be a whole number'
    )
    refused(
        optio,
        path,
        {"csv": "id,colour\n4,red\n"},
        'invalid: table "people" has no field for the column "colour"…',
    )
    refused(optio, "/tables/never/import", {"csv": "a,b\n1,2\n", "key": "c"}, "invalid: the key…")
    done = optio.post(f"/api{path}", update | {"dates": "mdy"})
    assert (done["inserted"], done["updated"], len(optio.get("/api/tables"))) == (1, 1, 1)
    rows = optio.post("/api/tables/people/rows/query", {"fields": ["source_id", "zip", "since", "note"]})[
        "rows"
    ]
    assert [list(row.values()) for row in rows] == [
        [1, "007", "2024-02-01", "a\nb"],
        [2, "100", "2024-01-02", None],
        [3, None, None, None],
    ]


def test_publishing_from_the_command_line_shows_the_templates_and_asks(company, cli, tmp_path):
    company.agent(level="read")
    assert "manifest.json" in cli("apps", "push", tmp_path, code=None).stderr
    (tmp_path / "manifest.json").write_text("\ufeff" + json.dumps(manifest()))
    (tmp_path / "index.html").write_text(SOURCE)
    assert [cli("apps", "push", tmp_path).stdout for _ in range(2)][1] == "Saved version 2 of desk.\n"
    shown = cli("apps", "publish", "desk", stdin="n\n", code=None).stdout
    assert all(
        part in shown for part in ("new in this version", "{{input.tone}}", "Bot can't write Data yet")
    )
    assert company.owner.get("/api/apps")[0]["status"] == "draft"
    cli("apps", "publish", tmp_path, stdin="y\n")
    assert cli("apps", "ls").stdout.splitlines()[1].split() == ["desk", "Desk", "published", "2", "2"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "-2"], "integer"),
        (["1.234,5", "2"], "decimal"),
        (["31.01.2024", "01.02.2024"], "date"),
        (["2024-01-31", "2024-01-31 10:00"], "datetime"),
        *(
            (cells, "text")
            for cells in (["007"], ["1,234"], ["555 123 456"], ["01/02/2024"], ["$5"], ["1" * 16], [""])
        ),
    ],
)
def test_a_new_field_is_text_unless_nothing_would_be_lost(cells, kind):
    assert sheets.inferred("x", cells, sheets.Spelling()).kind == kind


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,n\nx,1\ny,2\nTotal,3", "line 4 is a total"),
        ("name\nAnn\nLee, Bo\nCy\nDi", "line 3 has a value in a column"),
        ('a,b\n1,"2\n3,4', "not CSV"),
        ("A b,a_b\n1,2", "more than one column"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(text, said):
    with pytest.raises(Invalid, match=said):
        sheets.read(text)
