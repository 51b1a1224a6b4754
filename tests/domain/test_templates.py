import pytest
from hypothesis import given
from hypothesis import strategies as st

from optio.domain.errors import Invalid
from optio.domain.templates import Rendered, checked, render
from optio.domain.values import MAX_PROMPT
from tests.domain import quick

VALUES = {"name": "Ada", "sender": {"login": "é"}, "items": [{"id": 7}], "tags": ["a", 1, True], "nil": None}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{name}} {{  name }}", "Ada Ada"),
        ("{{sender.login}} {{items.0.id}}", "é 7"),
        ("[{{nil}}] {{tags}}", "[] a,1,true"),
        ("{{sender}} {{items}}", '{"login":"é"} [{"id":7}]'),
        ("{{#if name}}a{{#if nil}}b{{else}}c{{/if}}{{else}}d{{/if}}", "ac"),
        ("{{ #if sender.login }}\r\nyes\r\n{{ /if }}", "\r\nyes\r\n"),
        ("{{#if nil}}{{unsupplied}}{{/if}}", ""),
        ('{"a":{{items.0.id}}}', '{"a":7}'),
        ("{{ 7 * 7 }} {{name|upper}} {{}} {{name", "{{ 7 * 7 }} {{name|upper}} {{}} {{name"),
    ],
)
def test_the_dialect(template, text):
    assert render(template, VALUES) == Rendered(text, [])


@pytest.mark.parametrize(
    ("value", "answer"),
    [(value, "no") for value in (None, False, 0, 0.0, "", "false", "0", [], {})]
    + [(value, "yes") for value in (True, -1, "no", " ", [0], {"a": None})],
)
def test_what_counts_as_true(value, answer):
    assert render("{{#if x}}yes{{else}}no{{/if}}{{#if absent}}!{{/if}}", {"x": value}).text == answer


def test_a_name_not_supplied_stays_and_is_listed_once():
    template = "{{ Name }} {{items.1}} {{Name}} {{name.__class__}}"
    assert render(template, VALUES) == Rendered(template, ["Name", "items.1", "name.__class__"])


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("a\n{{#if x}}", "Line 2 .* never closed"),
        ("{{/if}}", "has no"),
        ("{{else}}", "has no"),
        ("{{#if x}}{{else}}{{else}}{{/if}}", "only one"),
        ("{{#each x}}", "not a tag"),
        ("{{#if}}", "not a tag"),
        ("{{#if x}}" * 21 + "{{/if}}" * 21, "20 deep"),
    ],
)
def test_bad_blocks_are_refused(template, problem):
    with pytest.raises(Invalid, match=problem):
        checked(template)


@quick
@given(st.lists(st.sampled_from(["{{", "}}", "{", "name", "{{name}}", "{{#if name}}", "{{/if}}", "\\1"])))
def test_a_value_cannot_add_a_tag(pieces):
    value = "".join(pieces)
    rendered = render("{{x}}{{#if name}}{{x}}{{/if}}name}}", VALUES | {"x": value})
    assert rendered == Rendered(value + value + "name}}", [])


@pytest.mark.parametrize(
    ("start", "filler"), [("", "{"), ("", "{{ "), ("{{", " "), ("{{", "a."), ("{{#if", " "), ("", "{{#")]
)
def test_the_longest_unclosed_tags_are_plain_text(start, filler):
    """Quadratic work on these would outlast the test's timeout."""
    template = (start + filler * MAX_PROMPT)[:MAX_PROMPT]
    assert render(template, {}).text == template


def test_the_result_is_bounded():
    with pytest.raises(Invalid, match="more than 500,000"):
        render("{{x}}" * 1000, {"x": "a" * MAX_PROMPT})
