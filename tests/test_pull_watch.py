"""Watching a pull request, and merging only what was checked."""

import asyncio
from types import SimpleNamespace
from uuid import UUID

import pytest

from optio.db.database import Database
from optio.domain.workflows import Attempt
from optio.services.pulls.watch import LOOKS_PER_HOST, Watch
from optio.settings import Settings
from tests.support.waiting import until


@pytest.fixture
def opened(optio, github):
    """A task with an open pull request, on a repo that merges automatically."""
    repo = optio.add_repo(github, autoMerge=True)
    task = optio.wait_for(optio.submit(repo, "date +%N > a"), "pr_opened")
    return repo, task["id"], repo.head(task["branch"])


def reason(optio, task_id):
    return optio.wait_for(task_id, "needs_attention")["attentionReason"]


def test_no_check_is_not_a_pass_and_a_late_one_still_counts(optio, opened):
    repo, task_id, head = opened
    assert reason(optio, task_id) == "checks_missing"
    assert repo.pulls()[0].state == "open"
    repo.set_check(head, "tests", "success")
    optio.wait_for(task_id, "completed")


def test_a_repo_that_says_it_has_no_ci_is_merged_without(optio, opened):
    repo, task_id, _ = opened
    optio.patch(f"/api/repos/{repo.id}", {"mergeWithoutChecks": True})
    assert optio.wait_for(task_id, "completed")["prState"] == "merged"


def test_a_red_check_needs_a_person_and_a_new_commit_needs_its_own_check(optio, opened):
    repo, task_id, head = opened
    repo.set_check(head, "unit tests", "failure")
    assert "unit tests" in optio.wait_for(task_id, "needs_attention")["errorMessage"]

    optio.post(f"/api/tasks/{task_id}/resume", {"prompt": "Fix it"})
    until(lambda: repo.pulls()[0].head_sha != head)
    repo.set_check(head, "unit tests", "success")
    until(lambda: optio.task(task_id)["attentionReason"] == "checks_missing")
    repo.set_check(repo.pulls()[0].head_sha, "unit tests", "success")
    optio.wait_for(task_id, "completed")
    assert len(repo.pulls()) == 1


def test_a_change_request_holds_the_merge_until_it_is_withdrawn(optio, opened):
    repo, task_id, head = opened
    repo.review(1, "request_changes", "Rename it")
    repo.set_check(head, "tests", "success")
    assert reason(optio, task_id) == "review_changes_requested"
    assert optio.task(task_id)["prReviewComments"] == "Rename it"
    repo.review(1, "approve", "Fine after all")
    optio.wait_for(task_id, "completed")


def test_a_change_request_just_before_the_merge_stops_it(optio, github, opened, monkeypatch):
    repo, task_id, head = opened

    class Requests(list):
        def append(self, request):
            """The rules are the last thing read for a merge."""
            if f"{repo.full_name}/rules/" in request.path and not repo.reviews(1):
                repo.review(1, "request_changes", "Wait", comments=[("a", 1, "Not this")])

    monkeypatch.setattr(github.server, "requests", Requests())
    repo.set_check(head, "tests", "success")
    assert reason(optio, task_id) == "review_changes_requested"
    assert repo.pulls()[0].state == "open"


def test_a_cautious_repo_gets_a_draft(optio, github):
    repo = optio.add_repo(github, autoMerge=True, cautiousMode=True)
    task = optio.wait_for(optio.submit(repo, "touch a"), "pr_opened")
    repo.set_check(repo.head(task["branch"]), "tests", "success")
    until(lambda: optio.task(task["id"])["prChecksStatus"] == "passing")
    assert [(pull.draft, pull.state) for pull in repo.pulls()] == [(True, "open")]


def test_a_conflict_needs_a_person(optio, opened):
    repo, task_id, head = opened
    repo.commit("main", {"a": "theirs"})
    repo.set_check(head, "tests", "success")
    assert reason(optio, task_id) == "merge_conflicts"


def test_a_failed_read_is_never_green(optio, github, opened):
    repo, task_id, head = opened
    github.server.fail("GET", f".*/{repo.full_name}/pulls/1/reviews", 403, "Resource not accessible", times=3)
    repo.set_check(head, "tests", "success")
    assert reason(optio, task_id) == "pr_unreadable"
    assert repo.pulls()[0].state == "open"
    optio.wait_for(task_id, "completed")


def test_a_merge_whose_answer_is_lost_still_completes_the_task(optio, github, opened):
    repo, task_id, head = opened
    github.server.lose_answer("PUT", f".*/{repo.full_name}/pulls/1/merge")
    repo.set_check(head, "tests", "success")
    optio.wait_for(task_id, "completed")


def test_without_auto_merge_a_person_decides(optio, host):
    repo = optio.add_repo(host)
    kept, dropped = (optio.wait_for(optio.submit(repo, f"touch {name}"), "pr_opened") for name in "ab")
    repo.set_check(repo.head(kept["branch"]), "tests", "success")
    until(lambda: optio.task(kept["id"])["prChecksStatus"] == "passing")

    repo.close(dropped["prNumber"])
    assert optio.wait_for(dropped["id"], "failed")["prState"] == "closed"
    assert optio.task(kept["id"])["state"] == "pr_opened"
    repo.merge(kept["prNumber"])
    optio.wait_for(kept["id"], "completed")
    assert optio.events(kept["id"])[-1]["trigger"] == "pr_merged"


async def test_a_look_that_finds_a_well_host_crowded_does_not_wait_for_the_next_poll(server, opened):
    """As when a push to the base branch wakes all of a repo's pull requests."""
    db, attempt, arrivals = Database(server.database_url), Attempt(UUID(opened[1]), 1), asyncio.Queue()

    async def reach_host(run):
        arrivals.put_nowait(run)
        await asyncio.Future()

    watch = Watch(db, SimpleNamespace(of=reach_host), Settings(pr_watch_interval=3_600_000))
    looks = [asyncio.create_task(watch.look(attempt)) for _ in range(LOOKS_PER_HOST)]
    for _ in looks:
        await arrivals.get()
    next_look_s = await watch.look(attempt)
    for look in looks:
        look.cancel()
    await db.close()
    assert arrivals.empty()
    assert next_look_s < 60
