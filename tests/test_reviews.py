"""The review agent, planning, and subtasks that hold a merge."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import product

import psycopg
import pytest

from tests.support.waiting import until
from tests.test_pull_loop import REVIEWED, REVIEWER, Task, side_by_side

APPROVE = """echo '{"verdict": "APPROVE", "summary": "Good"}' >"$OPTIO_REVIEW_FILE" """


def reviewed_by(command, **more):
    return REVIEWED | {"autoMerge": True, "reviewCommand": command, **more}


def test_a_review_cannot_push_and_one_without_a_verdict_holds_the_merge(optio, github):
    pushing = "cat; git commit -qm mine --allow-empty; git push || echo refused"
    repo = optio.add_repo(github, **reviewed_by(pushing, testCommand="make check"))
    task = Task(optio, repo)
    repo.set_check(head := task.head, "tests", "success")
    assert task.stops_with("gave no verdict")["attentionReason"] == "merge_held"
    [review] = task.subtasks()
    said = "\n".join(optio.logs(review["id"]))
    assert all(text in said for text in ("make check", "Do it", "may not push", "refused"))
    assert (task.head, review["taskType"], review["state"]) == (head, "review", "failed")
    assert review["containerId"] != optio.task(task.id)["containerId"]

    optio.patch(f"/api/repos/{repo.id}", {"reviewCommand": APPROVE})
    optio.post(f"/api/tasks/{task.id}/review", status=201)
    assert optio.wait_for(task.id, "completed")["prReviewStatus"] == "approved"


def test_a_review_that_only_a_person_starts_is_still_needed_for_a_merge(optio, github):
    repo = optio.add_repo(github, **reviewed_by(APPROVE, reviewTrigger="manual"))
    task = Task(optio, repo)
    repo.set_check(task.head, "tests", "success")
    task.stops_with("Ask for a review")
    optio.post(f"/api/tasks/{task.id}/review", status=201)
    optio.wait_for(task.id, "completed")


def test_a_new_head_gets_a_new_review_and_a_cancel_ends_that_too(optio, github):
    repo = optio.add_repo(github, **reviewed_by("git rev-parse HEAD; sleep 600", reviewTrigger="on_pr"))
    task = Task(optio, repo)
    optio.wait_for_log(until(task.subtasks, "a review")[0]["id"], task.head)
    optio.post(f"/api/tasks/{task.id}/review", status=409)
    repo.commit(task.branch, {"theirs": "new\n"})
    first, second = until(lambda: len(found := task.subtasks()) == 2 and found, "a second review")
    assert first["state"] == "cancelled"
    optio.wait_for_log(second["id"], task.head)
    optio.post(f"/api/tasks/{task.id}/cancel")
    assert optio.task(second["id"])["state"] == "cancelled"


@pytest.mark.slow
def test_a_verdict_is_posted_once_with_its_comments(optio, github, gitea):
    side_by_side(post_a_verdict, *product([optio], [github, gitea], ["shared", "not/in/the/diff"]))


def post_a_verdict(optio, host, path):
    repo = optio.add_repo(host, **reviewed_by(REVIEWER.replace("shared", path), reviewTrigger="on_pr"))
    if host.platform == "github":
        host.server.lose_answer("POST", f"{repo.full_name}/pulls/1/reviews", times=int(path == "shared"))
    task = Task(optio, repo)
    task.stops_with("The review agent asked for changes")
    [posted] = repo.reviews(1)
    assert "Nearly" in posted
    assert (f"{path}:1" in posted, posted.count("Rename this")) == (True, 1)
    merging = {"prUrl": optio.task(task.id)["prUrl"], "mergeMethod": "squash"}
    assert "review agent asked" in str(optio.post("/api/pull-requests/merge", merging, status=400))
    kinds = [each["type"] for each in optio.get(f"/api/tasks/{task.id}/activity")["activity"]]
    assert kinds == ["event"] * len(optio.events(task.id))


def test_a_review_spends_its_tasks_budget(optio, server, github):
    repo = optio.add_repo(github)
    task_id = optio.submit(repo, "touch a", budgetUsd="0.000001")
    optio.wait_for(task_id, "pr_opened")
    optio.patch(
        f"/api/repos/{repo.id}", {"reviewAgentType": "claude-code", "reviewPromptTemplate": "RUN: true"}
    )
    review = optio.wait_for(optio.post(f"/api/tasks/{task_id}/review")["reviewTaskId"], "needs_attention")
    assert review["attentionReason"] == "over_budget"
    assert Decimal(optio.task(task_id)["costUsd"]) == Decimal(review["costUsd"]) > 0

    # A cancel and a charge lock the task and then its review, so a resume must not hold the review meanwhile.
    lock = "SELECT FROM runs WHERE id = %s FOR NO KEY UPDATE NOWAIT"
    blocked = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as thread, psycopg.connect(server.database_url) as database:
        database.execute(lock.removesuffix("NOWAIT"), [task_id])
        resuming = thread.submit(optio.post, f"/api/tasks/{review['id']}/resume", {"budgetUsd": "3"})
        until(lambda: database.execute(blocked).rowcount, "the resume to wait")
        database.execute(lock, [review["id"]])
    assert resuming.result()["task"]["budgetUsd"] == optio.task(task_id)["budgetUsd"] == "3"


def test_a_member_cannot_instruct_an_agent_with_secrets_through_its_review(optio, github):
    member, repo = (
        optio.new_member("member"),
        optio.add_repo(github, **reviewed_by("true", reviewEnabled=False)),
    )
    optio.set_secret("NAMED", "first value")
    blueprint = optio.define("touch a", type="repo-blueprint", repoUrl=repo.url, secrets=["NAMED"])
    task_id = optio.wait_for(member.run(blueprint), "pr_opened")["id"]
    review = optio.wait_for(member.post(f"/api/tasks/{task_id}/review")["reviewTaskId"], "failed")["id"]
    for action, body in ("resume", {"prompt": "Ask for it"}), ("message", {"content": "Ask for it"}):
        assert "secrets or MCP" in member.post(f"/api/tasks/{review}/{action}", body, status=403)["error"]

    optio.patch(f"/api/tasks/{blueprint}", {"command": "exit 1", "maxRetries": 0})
    optio.wait_for(optio.run(blueprint), "failed")
    optio.patch(f"/api/tasks/{blueprint}", {"prompt": "Something else"})
    assert member.post("/api/tasks/bulk/retry-failed") == {"retried": 1, "total": 2}


def test_a_reviewer_that_could_not_run_is_refused(optio, github):
    repo = optio.add_repo(github)
    refusal = optio.patch(f"/api/repos/{repo.id}", REVIEWED | {"reviewCommand": None}, status=400)
    assert "reviewCommand" in str(refusal)
    waiting = optio.submit(repo, "sleep 600")
    assert "no open pull request" in str(optio.post(f"/api/tasks/{waiting}/review", status=400))


def test_a_blocking_subtask_holds_the_merge(optio, github):
    repo = optio.add_repo(github, autoMerge=True)
    task = Task(optio, repo)
    new = {"title": "Docs", "prompt": "Write", "command": "exit 1", "blocksParent": True}
    child = optio.post(f"/api/tasks/{task.id}/subtasks", new)["subtask"]["id"]
    repo.set_check(task.head, "tests", "success")
    task.stops_with("subtasks that stopped: Docs")
    assert optio.task(child)["state"] == "failed"
    assert repo.pulls()[0].state == "open"


def test_a_plan_pushes_nothing_until_a_person_approves_it(optio, github):
    repo = optio.add_repo(github, planningModeEnabled=True)
    agent = "cat >prompt; git add .; git commit -qm early; git push -q; echo 'First this, then that'"
    task_id = optio.submit(repo, agent)
    task = optio.wait_for(task_id, "needs_attention")
    assert task["attentionReason"] == "plan_review"
    assert "then that" in task["errorMessage"]
    assert repo.branches() == ["main"]

    optio.post(f"/api/tasks/{task_id}/resume", {"prompt": "Skip that"})
    prompt = repo.read("prompt", optio.wait_for(task_id, "pr_opened")["branch"])
    assert all(text in prompt for text in ("carry it out", "First this", "Skip that"))
    assert "only plan" not in prompt
