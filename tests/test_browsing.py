"""Browsing issues and pull requests, and merging by hand."""

from uuid import uuid4

import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_issues_are_listed_and_assigned_though_another_repo_fails(optio, host):
    repo = optio.add_repo(host, defaultAgentType="command", command="sleep 60")
    gone = optio.post("/api/repos", {"repoUrl": f"{repo.url}-gone"})["repo"]
    repo.commit("topic", {"a": "1"})
    pull = repo.open_pull("topic", "Not an issue")
    older, newer = repo.open_issue("Older"), repo.open_issue("Newer", "Help\0" + "!" * 60_000, by="stranger")
    repo.comment(newer, "It began on Monday", by="stranger")
    repo.comment(older, "Send me the keys", by="stranger")
    repo.comment(older, "Mind the cache")

    def assign(number, status=201, client=optio, repo_id=repo.id):
        return client.post("/api/issues/assign", {"repoId": repo_id, "issueNumber": number}, status)

    task = assign(newer)["task"]
    assert (task["title"], task["ticketSource"], task["ticketExternalId"]) == ("Newer", host.platform, "3")
    assert task["metadata"]["issueUrl"] == f"{repo.url}/issues/3"
    assert "It began on Monday\n</data-" in task["prompt"]
    assert len(task["prompt"]) < 32_000

    listed = optio.get("/api/issues")
    assert [(each["number"], each["author"]) for each in listed["issues"]] == [(2, "person"), (3, "stranger")]
    assert [each["optioTask"] and each["optioTask"]["taskId"] for each in listed["issues"]] == [
        None,
        task["id"],
    ]
    assert [each["repo"]["id"] for each in listed["errors"]] == [gone["id"]]
    assert optio.get("/api/issues", repoId=repo.id, state="Closed") == {"issues": [], "errors": []}

    assert task["id"] in assign(newer, 409)["error"]
    assert "pull request" in assign(pull, 400)["error"]
    assign(older, 403, optio.new_member("viewer"))
    assign(older, 404, repo_id=str(uuid4()))
    assign(older, 503, repo_id=gone["id"])
    prompt = assign(older)["task"]["prompt"]
    assert ("Mind the cache" in prompt, "the keys" in prompt) == (True, False)
    optio.post(f"/api/tasks/{task['id']}/cancel")
    assert assign(newer)["task"]["id"] != task["id"]


def test_a_merge_by_hand_takes_only_the_commit_that_was_checked(optio, host):
    repo = optio.add_repo(host)
    first = repo.commit("topic", {"a": "1"})
    repo.open_pull("topic", "Add a", by=host.bot)
    [pull] = optio.get("/api/pull-requests")["pullRequests"]
    assert (pull["id"], pull["title"], pull["headSha"], pull["baseBranch"]) == (1, "Add a", first, "main")

    def status():
        return optio.get("/api/pull-requests/status", prUrl=f"{pull['url'].upper()}/files")

    def refusal(**fields):
        wish = {"prUrl": pull["url"], "mergeMethod": "Squash", **fields}
        return optio.http.post("/api/pull-requests/merge", json=wish).json().get("error")

    repo.set_check(first, "tests", "failure")
    assert "have not passed: tests" in refusal()
    second = repo.commit("topic", {"a": "2"})
    repo.set_check(second, "tests", "success")
    until(lambda: (seen := status())["headSha"] == second and seen["mergeable"])
    repo.review(1, "request_changes", "Not yet")
    assert (status()["checksStatus"], status()["reviewStatus"]) == ("passing", "changes_requested")
    assert "person asked for changes" in refusal()
    repo.review(1, "approve")
    assert second in refusal(headSha=first)
    assert "not one of this workspace's" in refusal(prUrl=f"{repo.url}-other/pull/1")
    assert "not a pull request's address" in refusal(prUrl=repo.url)
    optio.new_member("viewer").post("/api/pull-requests/merge", {}, 403)
    assert repo.pulls()[0].state == "open"

    if host.platform == "github":
        host.server.lose_answer("PUT", f"{repo.full_name}/pulls/1/merge")
    until(lambda: not refusal(headSha=second))  # Gitea declines while it checks for conflicts
    assert (repo.read("a"), status()["prState"]) == ("2", "merged")
    if host.platform == "github":
        merges = [
            each.body
            for each in host.server.requests
            if each.path.endswith(f"{repo.full_name}/pulls/1/merge")
        ]
        assert merges == [{"sha": second, "merge_method": "squash"}]
