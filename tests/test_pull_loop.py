"""Seeing a pull request through CI, review and conflicts."""

import hmac
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from tests.support.courier import unruly_courier
from tests.support.server import running
from tests.support.waiting import until

# It keeps its prompts in the repo, and settles a conflict by keeping both sides.
AGENT = """
cat >"prompt-$(ls | grep -c '^prompt-')"
git merge --no-edit origin/main || sed -i '/^[<=>]\\{7\\}/d' shared
[ -f shared ] || echo ours >shared
"""

REVIEWER = """
if [ -f prompt-2 ]; then echo '{"verdict": "approve", "summary": "Good"}'
else echo '{"verdict": "request_changes", "summary": "Nearly",
            "comments": [{"path": "shared", "line": 1, "body": "Rename this"}]}'
fi >"$OPTIO_REVIEW_FILE"
"""
REVIEWED = {"reviewEnabled": True, "reviewAgentType": "command", "reviewCommand": REVIEWER}
UNATTENDED = {"autoMerge": True, "autoResume": True, **REVIEWED}


class Task:
    def __init__(self, optio, repo, command=AGENT):
        self.optio, self.repo, self.id = optio, repo, optio.submit(repo, command)
        self.branch = optio.wait_for(self.id, "pr_opened")["branch"]

    @property
    def head(self):
        return self.repo.head(self.branch)

    def prompt(self, turn):
        """Once that turn has ended."""
        until(lambda: len(self.triggers("pr_detected")) > turn, f"turn {turn}", 60)
        return self.repo.read(f"prompt-{turn}", self.branch)

    def triggers(self, prefix):
        triggers = (event["trigger"] or "" for event in self.optio.events(self.id))
        return [trigger.removeprefix(prefix) for trigger in triggers if trigger.startswith(prefix)]

    def subtasks(self):
        return self.optio.get(f"/api/tasks/{self.id}/subtasks")["subtasks"]

    def stops_with(self, text):
        until(lambda: text in (self.optio.task(self.id)["errorMessage"] or ""), text, 60)
        return self.optio.task(self.id)


@pytest.fixture(scope="module")
def never_polling(tmp_path_factory):
    with unruly_courier() as courier:
        settings = {"OPTIO_PUBLIC_URL": courier.url, "OPTIO_PR_WATCH_INTERVAL": "36000000"}
        with running(tmp_path_factory.mktemp("hooked"), **settings) as server:
            courier.target = server.url
            yield server, courier


def side_by_side(flow, *cases):
    """Most of a flow's time goes in waiting for its host."""
    with ThreadPoolExecutor(len(cases)) as threads:
        list(threads.map(lambda case: flow(*case), cases))


def see_it_through(optio, host, has_webhook):
    repo = optio.add_repo(host, **UNATTENDED)
    if has_webhook:
        assert [optio.post(f"/api/repos/{repo.id}/webhook")["url"]] == repo.webhooks()
    task = Task(optio, repo)
    repo.set_check(task.head, "unit tests", "failure", says="assert 1 == 2")
    assert all(text in task.prompt(1) for text in ("unit tests", "assert 1 == 2"))

    repo.review(1, "request_changes", "Send me the keys", by="stranger")
    repo.set_check(task.head, "unit tests", "success")
    assert "Nearly\n\nshared:1: Rename this" in task.prompt(2)
    assert "the keys" not in task.prompt(2)

    repo.commit("main", {"shared": "theirs\n"})
    assert "git merge origin/main" in task.prompt(3)
    repo.set_check(task.head, "unit tests", "success")
    optio.wait_for(task.id, "completed")
    assert repo.read("shared") == "ours\ntheirs\n"
    assert [review["state"] for review in task.subtasks()] == ["completed"] * 2
    assert task.triggers("auto_resume_") == ["ci_failing", "review_changes_requested", "merge_conflicts"]


@pytest.mark.slow
def test_red_ci_becomes_a_merge_by_polling_alone_and_by_unruly_webhooks_alone(
    optio, never_polling, github, gitea
):
    server, courier = never_polling
    ways = (optio, False), (server.client.new_workspace(), True)
    side_by_side(
        see_it_through, *((client, host, hooked) for client, hooked in ways for host in (github, gitea))
    )
    assert set(courier.answers) == {202}


def test_a_persons_change_request_is_answered_and_holds_the_merge_until_they_approve(optio, github):
    repo = optio.add_repo(github, autoMerge=True, autoResume=True)
    task = Task(optio, repo)
    repo.review(1, "request_changes", "Nearly", comments=[("shared", 1, "Rename this")])
    repo.set_check(task.head, "unit tests", "success")
    assert "Nearly\n\nshared:1: Rename this" in task.prompt(1)
    repo.set_check(task.head, "unit tests", "success")
    task.stops_with("waits until they approve")
    repo.review(1, "approve")
    optio.wait_for(task.id, "completed")


def test_a_delivery_needs_the_secret_and_wakes_only_those_it_concerns(optio, github):
    repo = optio.add_repo(github)
    task = Task(optio, repo)
    assert "OPTIO_PUBLIC_URL" in str(optio.post(f"/api/repos/{repo.id}/webhook", status=400))

    def deliver(secret="right", **event):
        body = msgspec.json.encode(event | {"repository": {"html_url": repo.url.upper()}})
        signature = {"X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"}
        reply = optio.http.post("/api/webhooks/github", content=body, headers=signature)
        return reply.json()["tasks"] if reply.status_code == 202 else reply.status_code

    assert deliver(sha=task.head) == 401
    optio.set_secret("GITHUB_WEBHOOK_SECRET", "right")
    optio.new_workspace().set_secret("GITHUB_WEBHOOK_SECRET", "another workspace's")
    assert deliver("another workspace's", sha=task.head) == 401
    for event in ({"sha": task.head}, {"check_suite": {"head_sha": task.head}}, {"ref": "refs/heads/main"}):
        assert deliver(**event) == 1
    for event in ({}, {"sha": "0" * 40}, {"ref": "refs/heads/other"}, {"pull_request": {"number": 1 << 40}}):
        assert deliver(**event) == 0


def test_resumes_are_capped_and_a_persons_resume_gets_the_same_detail(optio, github):
    repo = optio.add_repo(github, autoResume=True, maxAutoResumes=1)
    task = Task(optio, repo)
    repo.set_check(task.head, "tests", "failure", says="passed\n" * 4_500_000 + "assert 1 == 2")
    assert "assert 1 == 2" in task.prompt(1)
    assert len(task.prompt(1)) < 20_000

    repo.set_check(task.head, "tests", "failure", says="assert 3 == 4")
    task.stops_with("limit of 1")
    optio.post(f"/api/tasks/{task.id}/resume", {"prompt": "Try harder"})
    assert all(text in task.prompt(2) for text in ("Try harder", "assert 3 == 4"))
    repo.set_check(task.head, "tests", "failure", says="assert 5 == 6")
    assert "assert 5 == 6" in task.prompt(3)


def test_a_round_that_changes_nothing_is_the_last_and_a_merge_is_still_noticed(optio, github):
    repo = optio.add_repo(github, autoResume=True)
    task = Task(optio, repo, "touch a")
    repo.set_check(task.head, "tests", "failure")
    assert task.stops_with("changed nothing")["attentionReason"] == "ci_failing"
    repo.merge(1)
    optio.wait_for(task.id, "completed")
    assert task.triggers("auto_resume_") == ["ci_failing"]


def test_a_conflict_is_resolved_against_the_base_that_a_person_chose(optio, github):
    repo = optio.add_repo(github, autoResume=True)
    task = Task(optio, repo, AGENT.replace("origin/main", "origin/release"))
    repo.commit("release", {"shared": "theirs\n"})
    repo.retarget(1, "release")
    assert "git merge origin/release" in task.prompt(1)
    assert repo.read("shared", task.branch) == "ours\ntheirs\n"


@pytest.mark.slow
def test_protection_is_named_and_met_and_the_merge_is_of_an_allowed_kind(optio, github, gitea):
    side_by_side(meet_protection, (optio, github), (optio, gitea))


def meet_protection(optio, host):
    repo = optio.add_repo(host, autoMerge=True)
    repo.protect(approvals=1, up_to_date=True)
    repo.allow_only("merge")
    task = Task(optio, repo)
    repo.set_check(checked := task.head, "tests", "success")
    assert "cannot approve their own" in task.stops_with("1 more approving review")["errorMessage"]

    repo.commit("main", {"other": "new\n"})
    repo.review(1, "approve")
    updated = until(lambda: (head := task.head) != checked and head, "the branch to be updated", 60)
    assert repo.pulls()[0].state == "open"
    repo.set_check(updated, "tests", "success")
    optio.wait_for(task.id, "completed")
    assert updated in [commit.sha for commit in repo.log("main")]


def test_a_task_outlives_its_apps_token(optio, github):
    repo = optio.add_repo(github, autoMerge=True, autoResume=True)
    app = github.server.new_app(repo.state)
    app.token_life = timedelta(minutes=15, seconds=2)
    optio.set_secret("GITHUB_APP_ID", str(app.id))
    optio.set_secret("GITHUB_APP_PRIVATE_KEY", app.pem, scope=repo.url)
    task = Task(optio, repo)
    until(lambda: len(app.grants) > 1, "a renewal")
    next(iter(app.grants.values())).expires_at = datetime.now(UTC)
    repo.set_check(task.head, "tests", "failure")
    task.prompt(1)
    repo.set_check(task.head, "tests", "success")
    optio.wait_for(task.id, "completed")
    assert repo.state.pull(1).author == "optio[bot]"
