"""Standalone tasks and blueprints."""


def test_a_run_gets_its_rendered_prompt_and_gives_a_result(optio):
    job = optio.define("cat; echo; ls -A; echo done", prompt="Hello {{who.name}} {{nobody}}")
    run_id = optio.run(job, who={"name": "{{Ada}}"})

    run = optio.wait_for(run_id, "completed")
    assert optio.logs(run_id) == ["Hello {{Ada}} {{nobody}}", "done"]
    assert run["output"] == {"summary": "done"}
    assert "nobody" in optio.events(run_id)[0]["message"]
    assert optio.get(f"/api/jobs/{job}")["workflow"]["runCount"] == 1
    assert optio.get(f"/api/workflow-runs/{run_id}")["run"]["workflowId"] == job


def test_a_blueprint_spawns_a_task_for_each_repo_and_may_find_nothing_to_do(optio, github):
    stale, fresh = optio.add_repo(github, {"old": "1"}), optio.add_repo(github)
    fields = {"name": "tidy", "prompt": "Tidy", "agentType": "command", "command": "rm -f old"}
    fields |= {"repoUrls": [stale.url, fresh.url], "allowNoChange": True}
    blueprint = optio.post("/api/task-configs", fields)["taskConfig"]["id"]

    first, second = optio.post(f"/api/tasks/{blueprint}/runs")["runIds"]
    assert optio.wait_for(first, "pr_opened")["metadata"]["taskConfigId"] == blueprint
    assert optio.wait_for(second, "completed")["prUrl"] is None
    assert len(optio.get("/api/tasks", type="all", repoUrl=stale.url)["tasks"]) == 2
    assert optio.get("/openapi.json")["paths"]["/api/jobs/{task_id}"]
