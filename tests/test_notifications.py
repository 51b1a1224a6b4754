"""Outgoing webhooks."""

import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import pytest

from optio.domain.egress import refusal_to_notify
from tests.gateway.support import Provider, whole
from tests.support.waiting import until


@pytest.fixture
def receiver():
    with Provider() as receiver, ThreadPoolExecutor(1) as thread:
        thread.submit(receiver.serve_forever, 0.02)
        yield receiver
        receiver.shutdown()


def subscribe(optio, receiver, **fields):
    return optio.post("/api/notifications", {"name": "Team", "url": f"{receiver.url}/private-path", **fields})


def test_a_notice_is_signed_and_sent_until_it_is_taken(optio, receiver, github):
    secret = subscribe(optio, receiver, allowInternal=True, events=["task.merged"])["secret"]
    receiver.answers += [whole({}, 500), whole({})]
    optio.wait_for(optio.run(optio.define("exit 127")), "failed")
    repo = optio.add_repo(github)
    task = optio.wait_for(optio.submit(repo, "touch a"), "pr_opened")
    repo.merge(1)

    until(lambda: optio.get("/api/notifications")["webhooks"][0]["lastDeliveredAt"])
    refused, taken = receiver.calls
    assert refused.body == taken.body
    assert taken.headers["X-Optio-Signature"] == hmac.new(secret.encode(), taken.body, "sha256").hexdigest()
    news = json.loads(taken.body)
    assert (news["event"], news["task"]["id"], news["task"]["prUrl"]) == (
        "task.merged",
        task["id"],
        task["prUrl"],
    )


def test_an_agents_words_stay_text_in_slack(optio, receiver, github):
    subscribe(optio, receiver, allowInternal=True, format="Slack")
    receiver.answers.append(whole({}))
    optio.submit(optio.add_repo(github), "echo '<!channel> look'", title="Tidy & test")
    text = json.loads(until(lambda: receiver.calls)[0].body)["text"]
    assert text.startswith("Needs a person: Tidy &amp; test\n")
    assert "&lt;!channel&gt; look" in text


def test_an_internal_address_needs_allowing_and_the_url_is_never_shown(optio, receiver):
    added = subscribe(optio, receiver)["webhook"]
    optio.run(optio.define("exit 127"))
    assert "allowInternal" in until(lambda: optio.get("/api/notifications")["webhooks"][0]["lastError"])
    assert receiver.calls == []
    assert "private-path" not in str(optio.get("/api/notifications"))
    optio.new_workspace().delete(f"/api/notifications/{added['id']}", status=404)
    optio.delete(f"/api/notifications/{added['id']}")


def test_a_name_that_cannot_be_looked_up_is_reported(optio):
    optio.post("/api/notifications", {"name": "Typo", "url": "http://a..localhost/"})
    optio.run(optio.define("exit 127"))
    assert "not a host's name" in until(
        lambda: optio.get("/api/notifications")["webhooks"][0]["lastError"], timeout=10
    )


@pytest.mark.parametrize(
    ("address", "by_default", "if_allowed"),
    [
        ("93.184.215.14", True, True),
        ("10.1.2.3", False, True),
        ("::ffff:127.0.0.1", False, True),
        ("0.0.0.0", False, True),
        ("fd12::1", False, True),
        ("169.254.169.254", False, False),
    ],
)
def test_which_addresses_may_be_notified(address, by_default, if_allowed):
    verdicts = [not refusal_to_notify(ip_address(address), allow_internal=allow) for allow in (False, True)]
    assert verdicts == [by_default, if_allowed]
