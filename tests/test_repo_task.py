"""A repo task, from its request to its merge."""

from tests.support.waiting import until


def test_a_task_goes_from_request_to_merged_pull_request(optio, host):
    repo = optio.add_repo(host, autoMerge=True)
    task_id = optio.submit(repo, "echo working; echo hello > hello.txt", title="Say hello")

    task = optio.wait_for(task_id, "pr_opened")
    [pull] = repo.pulls()
    assert (pull.title, pull.branch, pull.number) == ("Say hello", f"optio/task-{task_id}", task["prNumber"])
    assert optio.logs(task_id) == ["working"]

    repo.set_check(pull.head_sha, "tests", "pending")
    until(lambda: optio.task(task_id)["prChecksStatus"] == "pending")
    assert repo.read("hello.txt") is None

    repo.set_check(pull.head_sha, "tests", "success")
    assert optio.wait_for(task_id, "completed")["prState"] == "merged"
    assert repo.read("hello.txt") == "hello\n"
    assert [event["trigger"] for event in optio.events(task_id)][:4] == [
        "task_submitted",
        "worker_pickup",
        "worktree_created",
        "pr_detected",
    ]


def test_claude_code_opens_a_pull_request_and_is_resumed(optio, github):
    repo = optio.add_repo(github)
    task_id = optio.submit(repo, prompt="RUN: echo looking\nSAY: Nothing to do.", model="claude-sonnet-4-6")
    first = optio.wait_for(task_id, "needs_attention")
    assert first["resultSummary"] == "Nothing to do."

    optio.post(f"/api/tasks/{task_id}/resume", {"prompt": "RUN: echo hi > hi.txt\nSAY: Added hi."})
    task = optio.wait_for(task_id, "pr_opened")
    assert task["sessionId"] == first["sessionId"]
    assert repo.read("hi.txt", task["branch"]) == "hi\n"
    assert (task["inputTokens"], task["outputTokens"], task["costUsd"]) == (480, 120, "0.003024")
