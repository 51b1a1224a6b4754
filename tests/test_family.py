"""Dependencies, subtasks and messages."""

from uuid import uuid4

import pytest

WAIT_FOR_GO = "echo waiting; until git ls-remote origin go | grep -q go; do sleep 0.1; done"


@pytest.fixture
def repo(optio, github):
    return optio.add_repo(github)


def test_a_task_waits_until_what_it_depends_on_has_a_pull_request(optio, repo):
    first = optio.submit(repo, f"{WAIT_FOR_GO}; touch a", title="Groundwork")
    second = optio.submit(repo, "touch b", dependsOn=[first])
    detail = optio.get(f"/api/tasks/{second}")
    assert (detail["task"]["state"], "Groundwork" in detail["pendingReason"]) == ("waiting_on_deps", True)
    assert [row["id"] for row in optio.get(f"/api/tasks/{first}/dependents")["dependents"]] == [second]
    for others, named in (([second], "itself"), ([first], "itself"), ([str(uuid4())], "no repo task")):
        assert (
            named
            in optio.post(f"/api/tasks/{first}/dependencies", {"dependsOnIds": others}, status=400)["error"]
        )

    repo.commit("go", {"go": ""})
    assert optio.wait_for(second, "pr_opened")["prNumber"] == 2


def test_a_failure_is_passed_on_and_a_removed_dependency_frees_its_task(optio, repo):
    first = optio.submit(repo, "sleep 600")
    second = optio.submit(repo, "true", dependsOn=[first])
    third, freed = (optio.submit(repo, "true", dependsOnTaskId=second) for _ in range(2))
    optio.delete(f"/api/tasks/{freed}/dependencies/{second}", status=204)
    optio.wait_for(freed, "needs_attention")

    optio.post(f"/api/tasks/{first}/cancel")
    assert "depends on" in optio.wait_for(third, "failed")["errorMessage"]
    optio.post(f"/api/tasks/{first}/retry")
    assert optio.post(f"/api/tasks/{second}/retry")["task"]["state"] == "waiting_on_deps"


def test_steps_run_one_after_the_other_and_complete_their_parent(optio, repo):
    parent = optio.submit(repo, "true")
    step = {"prompt": "Next", "taskType": "step", "blocksParent": True}
    first, second = (
        optio.post(f"/api/tasks/{parent}/subtasks", step | {"title": name, "command": f"ls; touch {name}"})[
            "subtask"
        ]
        for name in "ab"
    )
    assert (first["priority"], second["subtaskOrder"], second["state"]) == (99, 1, "waiting_on_deps")
    optio.wait_for(first["id"], "pr_opened")
    assert optio.get(f"/api/tasks/{parent}")["pipelineProgress"]["currentStepTitle"] == "a"

    repo.merge(1)
    optio.wait_for(second["id"], "pr_opened")
    assert "a" in optio.logs(second["id"])
    assert optio.get(f"/api/tasks/{parent}/subtasks/status").items() >= {"total": 2, "completed": 1}.items()
    repo.merge(2)
    optio.wait_for(parent, "completed")


def test_a_message_that_cannot_be_delivered_at_once_is_the_next_turn(optio, repo):
    task_id = optio.submit(repo, f"head -1 | tee -a heard; {WAIT_FOR_GO}")
    optio.wait_for_log(task_id, "waiting")
    path = f"/api/tasks/{task_id}/message"
    optio.new_member("member").post(path, {"content": "Not yours"}, status=403)
    assert optio.post(path, {"content": "Also do this"}, status=202)["message"]["deliveredAt"] is None

    repo.commit("go", {"go": ""})
    branch = optio.wait_for(task_id, "pr_opened")["branch"]
    optio.post(path, {"content": "And this"}, status=202)
    optio.wait_for(task_id, "pr_opened")
    assert repo.read("heard", branch).splitlines()[1:] == ["Also do this", "And this"]
    assert all(message["deliveredAt"] for message in optio.get(f"{path}s")["messages"])
    assert len(repo.pulls()) == 1


def test_a_message_reaches_claude_code_in_the_middle_of_its_turn(optio, repo, model):
    task_id = optio.submit(repo, prompt=f"RUN: {WAIT_FOR_GO}\nRUN: touch first\nSAY: One.")
    optio.wait_for_log(task_id, "Bash: echo waiting")
    optio.post(f"/api/tasks/{task_id}/messages", {"content": "Quick:\nRUN: touch second\nSAY: Two."})
    repo.commit("go", {"go": ""})

    optio.wait_for(task_id, "pr_opened")
    assert optio.get(f"/api/tasks/{task_id}/messages")["messages"][0]["deliveredAt"]
    assert [event["trigger"] for event in optio.events(task_id)].count("worker_pickup") == 1
    assert "Quick:" in model.log.read_text()
