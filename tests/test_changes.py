"""A task's diff."""


def test_the_diff_is_the_tasks_own_work_before_and_after_its_merge(optio, github):
    repo = optio.add_repo(github)
    task_id = optio.submit(repo, "echo one > één.txt")
    task, path = optio.wait_for(task_id, "pr_opened"), f"/api/tasks/{task_id}/diff"
    repo.commit("main", {"meanwhile.txt": "by a person\n"})
    before = optio.get(path)
    assert before["files"] == [{"path": "één.txt", "notes": ["added"], "additions": 1, "deletions": 0}]
    assert before["headSha"] == repo.head(task["branch"])

    repo.merge(task["prNumber"])
    optio.wait_for(task_id, "completed")
    optio.post(f"/api/repos/{repo.id}/detect")  # fetches the merge
    assert optio.get(path) == before


def test_a_very_long_diff_is_cut_and_a_fresh_start_has_none(optio, github):
    repo = optio.add_repo(github, command="seq 200000 > numbers.txt", defaultAgentType="command")
    task_id = optio.submit(repo)
    optio.wait_for(task_id, "pr_opened")
    diff = optio.get(f"/api/tasks/{task_id}/diff")
    assert (diff["isCut"], len(diff["patch"])) == (True, 500_000)

    optio.patch(f"/api/repos/{repo.id}", {"command": "sleep 600"})
    optio.post(f"/api/tasks/{task_id}/force-redo")
    assert optio.get(f"/api/tasks/{task_id}/diff")["headSha"] is None
