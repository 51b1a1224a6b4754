"""Webhook triggers."""

import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from tests.support.server import Client
from tests.support.waiting import until


class Hook:
    """A webhook trigger, and a sender that has no API token."""

    def __init__(self, optio, task, mapping=None, **config):
        body = {"type": "webhook", "config": config, "paramMapping": mapping}
        made = optio.post(f"/api/tasks/{task}/triggers", body)["trigger"]
        self.optio, self.config, self.sender = optio, made["config"], Client(optio.url, token=None)
        self.url, self.trigger = (
            f"/api/hooks/{self.config['path']}",
            f"/api/tasks/{task}/triggers/{made['id']}",
        )
        self.bearer = {"Authorization": f"Bearer {self.config.get('secret')}"}

    def send(self, body=None, status=202, **options):
        return self.sender.post(self.url, body, status, **options)

    def deliveries(self):
        """Oldest first."""
        return self.optio.get(f"{self.trigger}/deliveries")["deliveries"][::-1]

    def outcomes(self):
        return [delivery["outcome"] for delivery in self.deliveries()]


def alerts(status, name="DiskFull"):
    alert = {"status": status, "labels": {"alertname": name}, "annotations": {"summary": "97% {{used}}"}}
    return {"version": "4", "groupKey": f'{{}}:{{alertname="{name}"}}', "status": status, "alerts": [alert]}


def test_an_alert_that_repeats_and_resolves_starts_one_run(optio):
    job = optio.define("cat", prompt="{{name}}: {{summary}}")
    mapping = {"name": "$.alerts.0.labels.alertname", "summary": "alerts.0.annotations.summary"}
    hook = Hook(optio, job, mapping, path=uuid4().hex, when={"status": "firing"}, dedupeKey="{{groupKey}}")

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: hook.send(alerts("firing"), headers=hook.bearer), range(8)))
    [run_id] = {answer["runId"] for answer in answers}
    assert "'resolved'" in hook.send(alerts("resolved"), headers=hook.bearer)["reason"]
    assert hook.send(alerts("firing", "HighLoad"), headers=hook.bearer)["runId"] != run_id

    assert hook.outcomes() == ["started", *["duplicate"] * 7, "filtered", "started"]
    optio.wait_for(run_id, "completed")
    assert optio.logs(run_id) == ["DiskFull: 97% {{used}}"]


def test_a_key_starts_another_run_after_its_window(optio):
    hook = Hook(optio, optio.define("true"), dedupeKey="{{id}}", dedupeWindowSeconds=1)
    first = hook.send({"id": 1})["runId"]
    until(lambda: hook.send({"id": 1})["runId"] != first)
    assert hook.outcomes().count("started") == 2


def test_sentry_signs_in_its_own_header_and_gets_a_repo_task(optio, github):
    fields = {"name": "fix", "title": "Fix {{data.issue.title}}", "prompt": "Fix it", "agentType": "command"}
    fields |= {"command": "true", "repoUrl": optio.add_repo(github).url}
    blueprint = optio.post("/api/task-configs", fields)["taskConfig"]["id"]
    hook = Hook(optio, blueprint, secret="client-secret", signatureHeader="Sentry-Hook-Signature")
    body = json.dumps({"action": "created", "data": {"issue": {"title": "KeyError: 'é'"}}}, indent=1).encode()
    signed = {"Sentry-Hook-Signature": hmac.new(b"client-secret", body, "sha256").hexdigest()}

    hook.send(status=401, content=body)
    hook.send(status=401, content=body + b" ", headers=signed)
    assert optio.task(hook.send(content=body, headers=signed)["taskId"])["title"] == "Fix KeyError: 'é'"
    assert hook.outcomes() == ["refused", "refused", "started"]


def test_a_secret_is_shown_once_and_outlasts_a_change(optio):
    job, path = optio.define("true"), uuid4().hex
    hook = Hook(optio, job, path=path)
    assert hook.config["secret"] not in json.dumps(optio.get(f"/api/tasks/{job}/triggers"))
    optio.post(f"/api/tasks/{job}/triggers", {"type": "webhook", "config": {"path": path}}, 409)

    assert "secret" not in optio.patch(hook.trigger, {"config": {"when": {"a": 1}}})["trigger"]["config"]
    hook.send({"a": 1}, 401)
    hook.send({"a": 1}, headers=hook.bearer)
    optio.patch(hook.trigger, {"config": {"secret": "another"}})
    hook.send({}, 401, headers=hook.bearer)


def test_a_path_that_is_the_only_proof_is_kept_from_viewers_and_can_be_paused(optio):
    job = optio.define("true")
    hook = Hook(optio, job)
    assert hook.config["path"] not in json.dumps(optio.new_member("viewer").get(f"/api/tasks/{job}/triggers"))

    for switch in (hook.trigger, f"/api/tasks/{job}"):
        optio.patch(switch, {"enabled": False})
        hook.send({}, 404)
        optio.patch(switch, {"enabled": True})
    hook.sender.post(f"{hook.url}/", {}, 202)
    optio.delete(hook.trigger)
    hook.send({}, 404)


def test_forms_repeats_and_bad_bodies(optio):
    hook = Hook(optio, optio.define("true", paramsSchema={"properties": {"count": {"type": "integer"}}}))
    once = {"Idempotency-Key": "one"}

    assert "count" in hook.send({"count": "many"}, 400, headers=once)["error"]
    first = hook.send(data={"count": "3"}, headers=once)
    assert optio.task(first["runId"])["params"] == {"count": 3}
    assert hook.send(data={"count": "3"}, headers=once) == first
    hook.send(data={"count": "4"}, status=409, headers=once)
    assert "JSON" in hook.send(content="{", status=400)["error"]
    hook.send({"log": "x" * (1 << 20)}, 413)
    assert hook.outcomes() == ["failed", "started", "duplicate", "failed", "failed", "refused"]


def test_only_the_real_sender_counts_against_the_rate_limit(optio):
    hook = Hook(optio, optio.define("true"), secret="made-up", when={"wanted": True})
    for _ in range(60):
        hook.send({"wanted": True}, 401)
    hook.send({"wanted": True}, headers=hook.bearer)

    statuses = (hook.sender.http.post(hook.url, headers=hook.bearer).status_code for _ in range(1201))
    assert next(sent for sent, status in enumerate(statuses, 1) if status == 429) >= 600
    outcomes = hook.outcomes()
    assert [outcomes.count(outcome) for outcome in ("started", "filtered", "throttled")] == [1, 50, 1]
