import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optio.domain.text import REDACTED, Redactor, cut, first_line, plain, tail
from tests.domain import quick

SECRET = 'made/up "sécret" 42!'


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]0;title\x07a\x1b]8;;link\x1b\\b", "ab"),
        ("a\0b\ud800\r\n\tc🙂\x1b", "ab\n\tc🙂"),
    ],
)
def test_plain_text_has_no_escapes_or_controls(text, cleaned):
    assert plain(text) == cleaned


def test_cuts_are_marked_and_within_their_limit():
    assert [cut("abcd", 4), cut("abcde", 4), tail("abcde", 4), tail("abcde", 1)] == [
        "abcd",
        "abc…",
        "…cde",
        "…",
    ]
    assert first_line("\n title \r\nbody", 10) == "title"


@pytest.mark.parametrize(
    "printed",
    [
        SECRET,
        SECRET[:5] + "\x1b[0m" + SECRET[5:],
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1],
        quote(SECRET, safe=""),
        quote(SECRET),
        quote_plus(SECRET),
        base64.b64encode(SECRET.encode()).decode(),
    ],
)
def test_a_secret_is_hidden_in_its_common_forms(printed):
    assert Redactor([SECRET + "\n"])(f"<{printed}>") == f"<{REDACTED}>"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_a_secret_is_hidden_in_basic_credentials(user):
    hidden = Redactor([SECRET])(base64.b64encode((user + SECRET).encode()).decode())
    assert len(hidden.partition(REDACTED)[2]) <= 4
    assert REDACTED in hidden


def test_keys_are_hidden_line_by_line_and_tiny_values_not_at_all():
    redact = Redactor(["first-line\r\nsecond-line", "1", "", "first-line-and-more"])
    assert redact("1 second-line first-line-and-more") == f"1 {REDACTED} {REDACTED}"


def test_json_is_redacted_before_it_is_cut():
    redact = Redactor([SECRET, "123456"])
    value = {SECRET: ["abc" + SECRET, 123456, 7, None, [[1]]]}
    assert redact.within(value, 12, depth=3) == {REDACTED: ["abc[redacte…", REDACTED, 7, None, ["…"]]}


@quick
@given(st.text("xyz/ é", min_size=4).filter(lambda text: text == text.strip()), st.lists(st.text("xyz\0\n")))
def test_no_surroundings_let_a_secret_through(secret, surroundings):
    assert secret not in Redactor([secret])(secret.join(["", *surroundings, ""]))
