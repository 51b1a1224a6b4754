import hmac
import json
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optio.domain.errors import Invalid, Unauthenticated
from optio.domain.webhooks import dedupe_key, mismatch, read_body, verify, webhook_params
from tests.domain import quick

SECRET, JSON, FORM = "made-up", "application/json", "application/x-www-form-urlencoded"
SENTRY = b'{"action": "created",\n "data": {"issue": {"id": "41", "level": "error", "count": 3}}}'
SIGNED = hmac.new(SECRET.encode(), SENTRY, "sha256").hexdigest()


def alert(status, name="DiskFull"):
    alerts = [{"status": status, "labels": {"alertname": name}, "fingerprint": "c0ffee"}]
    return {"version": "4", "groupKey": f'{{}}:{{alertname="{name}"}}', "status": status, "alerts": alerts}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Optio-Signature", SIGNED),
        ("x-hub-signature-256", f"sha256={SIGNED}"),
        ("sentry-hook-signature", f" SHA256={SIGNED.upper()}"),
        ("Authorization", f"bearer  {SECRET}"),
    ],
)
def test_each_proof_holds_only_for_its_secret(name, value):
    verify(SECRET, {name: value}, SENTRY, "Sentry-Hook-Signature")
    with pytest.raises(Unauthenticated, match="Sentry-Hook-Signature"):
        verify("another", {name: value}, SENTRY, "Sentry-Hook-Signature")


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({}, SENTRY),
        ({"X-Optio-Signature": SIGNED}, SENTRY + b"\n"),
        ({"X-Optio-Signature": SIGNED[:-1]}, SENTRY),
        ({"X-Optio-Signature": "é"}, SENTRY),
        ({"Sentry-Hook-Signature": SIGNED}, SENTRY),
        ({"Authorization": f"Basic {SECRET}"}, SENTRY),
        ({"Authorization": f"Bearer {SECRET.upper()}"}, SENTRY),
    ],
)
def test_anything_else_is_turned_away(headers, body):
    with pytest.raises(Unauthenticated):
        verify(SECRET, headers, body)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ('{"a": "é"}'.encode("utf-8-sig"), JSON),
        ('{"a": "é"}\r\n'.encode(), None),
        ('{"a": "é"}'.encode("utf-16"), f"{JSON}; charset=UTF-16"),
        ('{"a": "é"}'.encode(), FORM),
        (b"a=%C3%A9\n", FORM.upper()),
        (b"a=%E9", f'{FORM}; charset="ISO-8859-1"'),
        (urlencode({"payload": '{"a": "é"}'}).encode(), FORM),
    ],
)
def test_every_way_to_send_a_body_gives_the_same(body, content_type):
    assert read_body(body, content_type) == {"a": "é"}


def test_empty_bodies_and_repeated_fields():
    assert read_body(b"", JSON) == read_body(b"", FORM) == {}
    assert read_body(b"a=1&a=2&b=", FORM) == {"a": ["1", "2"], "b": ""}


@pytest.mark.parametrize(
    ("body", "content_type", "problem"),
    [
        (b"[1]", JSON, "JSON object"),
        (b'{"a": NaN}', JSON, "not valid JSON"),
        (b'{"a": "\\ud800"}', JSON, "not valid JSON"),
        (b'{"a": "\xff"}', JSON, "utf-8"),
        (b"{}", f"{JSON}; charset=klingon", "klingon"),
        (b"{}-", f"{JSON}; charset=punycode", "punycode"),
        (b"a=+2AA-", f"{FORM}; charset=UTF7", "utf7"),
        (b'{"a": [{"\\u0000": 1}]}', JSON, "NUL"),
        (b"a=%00", FORM, "NUL"),
        pytest.param(b'{"a":' * 33 + b"1" + b"}" * 33, JSON, "32 deep", id="deep"),
        pytest.param(b"[" * 100_000, JSON, "not valid JSON", id="bottomless"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(body, content_type, problem):
    with pytest.raises(Invalid, match=problem):
        read_body(body, content_type)


@quick
@given(st.dictionaries(st.sampled_from("abc"), st.text(st.characters(min_codepoint=1, codec="utf-8"))))
def test_json_and_forms_carry_any_text(fields):
    assert (
        read_body(json.dumps(fields).encode(), JSON) == read_body(urlencode(fields).encode(), FORM) == fields
    )


def test_only_mapped_names_become_parameters():
    body = alert("firing")
    mapping = {"name": "$.alerts.0.labels.alertname", "state": "status", "all": "$", "lost": "alerts.1"}
    assert webhook_params(mapping, body) == {"name": "DiskFull", "state": "firing", "all": body}
    assert webhook_params(None, body) == body


@pytest.mark.parametrize(
    ("when", "reason"),
    [
        ({}, None),
        ({"action": "created", "$.data.issue.level": ["error", "fatal"]}, None),
        ({"data.issue.id": 41, "data.issue.count": "3", "tags": "prod", "actor": None}, None),
        ({"action": ["resolved", "ignored"]}, "action is 'created', not 'resolved' or 'ignored'."),
        ({"action": "created", "muted": False}, "muted is absent, not 'false'."),
    ],
)
def test_the_filter_says_why_it_turns_a_body_away(when, reason):
    assert mismatch(when, read_body(SENTRY, JSON) | {"tags": ["eu", "prod"]}) == reason


def test_an_alert_that_repeats_and_resolves_has_one_key():
    deliveries = [alert("firing"), alert("firing"), alert("resolved"), alert("firing", "HostDown")]
    wanted = [body for body in deliveries if not mismatch({"status": "firing"}, body)]
    first, repeat, other = (dedupe_key("{{groupKey}}", body) for body in wanted)
    assert first == repeat != other


@pytest.mark.parametrize("template", [None, "alert-{{absent}}", "{{blank}}"])
def test_without_a_whole_key_nothing_is_a_repeat(template):
    assert dedupe_key(template, {"blank": None}) is None
