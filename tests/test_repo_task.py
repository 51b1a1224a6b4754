"""A repo task, from its request to its merge."""

import os
import re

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


def test_the_agent_writes_the_pull_request_and_optio_commits_what_is_left(optio, github):
    repo = optio.add_repo(github)
    script = """
        cat > "$TMPDIR/prompt"; grep -c 'Mind the gap' "$TMPDIR/prompt" .optio/task.md -h
        echo 1 > a; git add a; git commit -qm 'Add a'; echo 2 > b
        printf '# Add two files\n\nBecause.' > "$OPTIO_PULL_REQUEST_FILE"
    """
    task = optio.wait_for(optio.submit(repo, script, prompt="Mind the gap", title="Gaps"), "pr_opened")

    [pull] = repo.pulls()
    assert optio.logs(task["id"]) == ["1", "1"]
    assert (pull.title, pull.body.splitlines()[0]) == ("Add two files", "Because.")
    commits = [(commit.message.strip(), commit.author_name) for commit in repo.log(pull.branch)[:2]]
    assert commits == [("Add two files", "Optio"), ("Add a", "Optio")]
    assert repo.read(".optio/task.md", pull.branch) is None


def test_an_agent_that_changes_nothing_is_never_a_success(optio, github):
    repo = optio.add_repo(github, autoMerge=True)
    task = optio.settled(optio.submit(repo, "echo 'All done!'"))
    assert (task["state"], task["resultSummary"]) == ("needs_attention", "All done!")
    assert "All done!" in task["errorMessage"]
    assert repo.pulls() == []


def test_a_pull_request_that_the_agent_mentions_is_not_its_own(optio, github):
    repo = optio.add_repo(github, autoMerge=True)
    repo.set_check(repo.commit("theirs", {"x": "1"}), "tests", "success")
    repo.open_pull("theirs", "Someone else's")

    task = optio.wait_for(optio.submit(repo, f"echo Opened {repo.url}/pull/1; touch y"), "pr_opened")
    repo.set_check(repo.head(task["branch"]), "tests", "success")
    assert optio.wait_for(task["id"], "completed")["prNumber"] == 2
    assert [pull.state for pull in repo.pulls()] == ["open", "merged"]


def test_a_commit_that_a_hook_rejects_keeps_its_work_and_says_why(optio, github):
    repo = optio.add_repo(github)
    script = """
        test -f work && exit
        date +%N | tee work
        printf '#!/bin/sh\necho lint says no; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    """
    task = optio.wait_for(optio.submit(repo, script), "needs_attention")
    assert "lint says no" in task["errorMessage"]
    assert task["worktreeState"] == "preserved"

    optio.post(f"/api/tasks/{task['id']}/resume")
    optio.wait_for(task["id"], "pr_opened")
    assert [repo.read("work", task["branch"]).strip()] == optio.logs(task["id"])


def test_a_persons_commit_on_the_branch_is_merged_in_and_never_lost(optio, github):
    repo = optio.add_repo(github)
    wait = 'until git fetch -q origin && git cat-file -e "@{u}:theirs" 2>/dev/null; do sleep 0.05; done'
    task_id = optio.submit(
        repo, f"touch a; git add a; git commit -qm a; git push -q; echo pushed; {wait}; touch b"
    )
    optio.wait_for_log(task_id, "pushed")
    repo.commit(f"optio/task-{task_id}", {"theirs": "1"})

    branch = optio.wait_for(task_id, "pr_opened")["branch"]
    assert [repo.read(path, branch) for path in ("a", "b", "theirs")] == ["", "", "1"]


def test_a_sandbox_can_push_only_its_own_branch_and_never_by_force(optio, host):
    repo, other = optio.add_repo(host), optio.add_repo(host)
    main = repo.head("main")
    script = f"""
        try() {{ "$@" >&2 && echo "allowed" || echo "refused"; }}
        touch a; git add a; git commit -qm a
        try git push origin HEAD:main
        try git push origin HEAD:refs/tags/v1
        try git push origin HEAD
        git commit -q --amend -m rewritten
        try git push --force origin HEAD
        try git push origin --delete "$(git branch --show-current)"
        try git ls-remote "$(git remote get-url origin | sed 's,{repo.full_name},{other.full_name},')"
    """
    task = optio.settled(optio.submit(repo, script))
    verdicts = [line for line in optio.logs(task["id"]) if line in ("allowed", "refused")]
    assert verdicts == ["refused", "refused", "allowed", "refused", "refused", "refused"]
    assert (repo.head("main"), sorted(repo.branches())) == (main, ["main", task["branch"]])


def test_a_push_that_loses_a_race_for_its_branch_is_tried_again(optio, github):
    """The push of a worker that died may reach the host in the same moment as that of its successor."""
    repo = optio.add_repo(github)
    (hook := repo.state.git.path / "hooks/update").parent.mkdir()
    hook.write_text('#!/bin/sh\nrm "$0"; git update-ref "$1" "$3^"\n')
    hook.chmod(0o755)
    task = optio.settled(optio.submit(repo, "touch a"))
    assert (task["state"], task["errorMessage"], hook.exists()) == ("pr_opened", None, False)
    assert repo.read("a", task["branch"]) == ""


def test_a_push_that_is_behind_is_tried_again_if_its_fetch_is_cut_off(optio, github):
    script = """
        touch a; git add a; git commit -qm a; git push -q origin HEAD; git reset -q --hard HEAD^; touch b
        url=$(git remote get-url origin); git config remote.origin.pushurl "$url"
        git config remote.origin.url "${url%/git/*}/git/out/of-reach.git"
        mkdir -p .git/hooks; cd .git/hooks
        echo "[ ! -e .git/tried ] || git config remote.origin.url $url; touch .git/tried" > pre-push
        chmod +x pre-push
    """
    repo = optio.add_repo(github)
    task = optio.settled(optio.submit(repo, script))
    assert (task["state"], task["errorMessage"]) == ("pr_opened", None)
    assert [repo.read(name, task["branch"]) for name in "ab"] == ["", ""]


def test_a_change_to_ci_is_refused_unless_allowed_and_is_never_merged(optio, github):
    repo = optio.add_repo(github, autoMerge=True)
    task_id = optio.submit(repo, "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml")
    assert ".github/workflows/ci.yml" in optio.wait_for(task_id, "needs_attention")["errorMessage"]
    assert repo.branches() == ["main"]

    optio.patch(f"/api/repos/{repo.id}", {"allowCiChanges": True})
    optio.post(f"/api/tasks/{task_id}/resume")
    repo.set_check(repo.head(optio.wait_for(task_id, "pr_opened")["branch"]), "tests", "success")
    assert "a person must merge" in optio.wait_for(task_id, "needs_attention")["errorMessage"]
    assert repo.pulls()[0].state == "open"


def test_a_host_that_fails_or_loses_its_answer_gives_one_pull_request(optio, github):
    repo = optio.add_repo(github)
    github.server.fail("POST", f"/{repo.full_name}.git/git-receive-pack", 502, "Bad gateway", times=1)
    github.server.lose_answer("POST", f".*/{repo.full_name}/pulls")
    task = optio.wait_for(optio.submit(repo, "echo ran; touch a"), "pr_opened")
    assert (len(repo.pulls()), optio.logs(task["id"])) == (1, ["ran"])


def test_only_failures_that_another_try_can_cure_are_retried(optio, github):
    repo = optio.add_repo(github)
    flaky, absent = optio.submit(repo, "echo try; exit 3", maxRetries=2), optio.submit(repo, "no-such-agent")

    task = optio.wait_for(flaky, "failed")
    assert (task["retryCount"], optio.logs(flaky)) == (2, ["try"] * 3)
    assert "code 3" in task["errorMessage"]
    task = optio.wait_for(absent, "failed")
    assert task["retryCount"] == 0
    assert "no-such-agent" in task["errorMessage"]
    assert "OPTIO_AGENT_PATH" in task["errorMessage"]


def test_each_mistake_gets_a_message_that_says_what_to_do(optio, host):
    repo = optio.add_repo(host)

    def failure(**fields):
        task = optio.wait_for(optio.submit(repo, "true", **fields), "failed")
        assert task["retryCount"] == 0
        return task["errorMessage"]

    assert "has no branch nope" in failure(repoBranch="nope")
    name = f"{host.platform.upper()}_TOKEN"
    assert f"optio secret set {name}" in failure(repoUrl=f"{repo.url}-typo")
    optio.set_secret(name, host.token)
    assert f"no repo at {repo.url}-typo" in failure(repoUrl=f"{repo.url}-typo")
    host.revoke(token := host.new_token())
    assert optio.set_secret(name, token, scope=repo.url)["validation"]["valid"] is False
    assert f"refused {name}" in failure()


def test_a_token_is_never_sent_to_a_host_that_no_admin_added(optio, github):
    refusal = optio.post("/api/tasks", {"repoUrl": github.create_repo().url, "prompt": "x"}, status=400)
    assert "optio repo add" in refusal["error"]


def test_force_redo_starts_from_nothing_on_a_new_branch(optio, github):
    repo = optio.add_repo(github)
    first = optio.wait_for(optio.submit(repo, "ls a 2>/dev/null; echo run; touch a"), "pr_opened")
    assert optio.post(f"/api/tasks/{first['id']}/force-redo")["task"]["prUrl"] is None

    second = optio.wait_for(first["id"], "pr_opened")
    assert second["branch"] != first["branch"]
    assert (second["prNumber"], optio.logs(first["id"])) == (2, ["run"])


def test_finished_tasks_leave_nothing_in_the_sandbox(optio, github, server):
    repo = optio.add_repo(github, maxConcurrentTasks=4, maxAgentsPerPod=4)
    scripts = ["touch ~/x a", "mkdir d; touch d/f; chmod 500 d; exit 1", "true"] * 4
    tasks = [optio.submit(repo, script, maxRetries=0) for script in scripts]
    [sandbox] = {optio.settled(task_id)["lastPodId"] for task_id in tasks}

    def names():
        walk = os.walk(server.data / "sandboxes" / sandbox)  # which passes over what vanishes meanwhile
        return [
            name for folder, folders, files in walk if "repo.git" not in folder for name in folders + files
        ]

    assert "repo.git" in names()
    until(lambda: not any(re.search(r"[0-9a-f]{8}-?[0-9a-f]{4}", name) for name in names()))


def test_a_task_waits_for_a_host_that_is_down_and_keeps_its_retries(optio, github):
    repo = optio.add_repo(github)
    github.server.fail("GET", f"{repo.full_name}.git/info/refs", times=4)
    task = optio.wait_for(optio.submit(repo, "touch a", maxRetries=0), "pr_opened")
    assert optio.logs(task["id"]) == ["Waiting for the git host, which is not answering."]
