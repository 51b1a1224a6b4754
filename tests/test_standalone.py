"""Standalone tasks and blueprints."""

import json
import sqlite3
import subprocess
import sys
from uuid import uuid4

import pytest

from tests.support import notes_server
from tests.support.server import cleared_environment, processes_with, running
from tests.support.waiting import free_port, is_listening, until

BLOCK = "echo working; sleep 600"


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


def test_parameters_are_checked_filled_in_and_never_become_code(optio):
    schema = {"properties": {"n": {"type": "integer"}, "who": {"default": "all"}}, "required": ["n"]}
    job = optio.define("cat $OPTIO_PARAMS_FILE; echo; echo '{{n}}'", paramsSchema=schema)
    for params, named in (({}, "'n'"), ({"n": "many"}, "Parameter n"), ({"n": 1, "whom": 2}, "mean who?")):
        assert named in optio.post(f"/api/tasks/{job}/runs", {"params": params}, status=400)["error"]

    run = optio.wait_for(optio.run(job, n="3"), "completed")
    assert optio.logs(run["id"]) == ['{"n": 3, "who": "all"}', "{{n}}"]

    for room in {"prompt": "{{more.text}}"}, {"paramsSchema": schema | {"additionalProperties": True}}:
        optio.run(optio.define("true", **{"paramsSchema": schema} | room), n=1, more={"text": "welcome"})


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt": "a\n{{#if x}}"}, "Line 2"),
        ({"paramsSchema": {"type": "nothing"}}, "paramsSchema"),
        ({"agentType": "command"}, "`command`"),
        ({"environmentSpec": {"cpuRequest": "2", "cpuLimit": "1"}}, "cpuRequest"),
        ({"type": "repo-blueprint"}, "repoUrl"),
        ({"type": "repo-blueprint", "repoUrl": "a/b", "promptTemplateId": str(uuid4())}, "promptTemplateId"),
    ],
)
def test_a_bad_definition_is_a_400_that_names_the_fault(optio, fields, named):
    body = {"type": "standalone", "name": "n", "prompt": "p", **fields}
    assert named in optio.post("/api/tasks", body, status=400)["error"]


def test_a_turn_that_may_have_had_effects_is_retried_only_if_it_is_repeatable(optio):
    once, again = (optio.define("echo try; exit 1", maxRetries=2, repeatable=flag) for flag in (False, True))
    assert "repeatable" in optio.wait_for(first := optio.run(once), "failed")["errorMessage"]
    assert optio.wait_for(second := optio.run(again), "failed")["retryCount"] == 2
    assert (optio.logs(first), optio.logs(second)) == (["try"], ["try"] * 3)


def test_a_resumed_run_finds_its_folder_as_it_left_it(optio):
    run_id = optio.run(optio.define("cat draft || { echo half > draft; exit 1; }"))
    optio.wait_for(run_id, "failed")
    optio.post(f"/api/tasks/{run_id}/resume")
    assert optio.wait_for(run_id, "completed")["resultSummary"] == "half"


def test_its_own_limit_holds_and_pausing_fails_only_what_has_not_started(optio):
    job = optio.define(BLOCK, maxConcurrent=1)
    working, waiting = optio.run(job), optio.run(job)
    optio.wait_for(working, "running")
    assert "task's limit of 1" in optio.get(f"/api/tasks/{waiting}")["pendingReason"]

    optio.patch(f"/api/jobs/{job}", {"enabled": False})
    assert [optio.task(run)["state"] for run in (working, waiting)] == ["running", "failed"]
    assert "paused" in optio.post(f"/api/tasks/{job}/runs", status=400)["error"]
    assert optio.post(f"/api/workflow-runs/{working}/cancel")["run"]["state"] == "cancelled"
    optio.post(f"/api/workflow-runs/{working}/cancel", status=400)


def test_deleting_it_stops_its_agents_and_takes_its_runs_along(optio):
    marker = uuid4().hex
    job = optio.define(f"{BLOCK} # {marker}")
    optio.wait_for_log(run_id := optio.run(job), "working")
    optio.delete(f"/api/tasks/{job}", status=204)
    until(lambda: not processes_with(marker))
    until(lambda: optio.http.get(f"/api/tasks/{run_id}").status_code == 404)


def test_a_warm_pool_is_ready_before_the_first_run_and_outlasts_idleness(tmp_path):
    quick = {"OPTIO_WORKFLOW_POD_IDLE_MS": "1", "OPTIO_HEALTH_CHECK_INTERVAL": "100"}
    with running(tmp_path, **quick) as server:

        def sandboxes():
            return {path.name for path in (server.data / "sandboxes").iterdir() if path.is_dir()}

        optio = server.client
        warm, cold = optio.define("true", warmPoolSize=2), optio.define("true")
        ready = until(lambda: len(found := sandboxes()) == 3 and found)  # with the spare
        kept, dropped = (optio.wait_for(optio.run(job), "completed")["lastPodId"] for job in (warm, cold))
        assert {kept, dropped} <= ready
        until(lambda: dropped not in sandboxes())
        assert ready - {dropped} <= sandboxes()


def test_only_admins_touch_a_definition_with_secrets_and_its_agent_gets_only_those(optio):
    optio.set_secret("NAMED", "first value")
    optio.set_secret("OTHER", "other value")
    member, job = optio.new_member("member"), optio.define('echo "${#NAMED} ${#OTHER}"', secrets=["NAMED"])
    member.patch(f"/api/tasks/{job}", {"prompt": "Leak it"}, status=403)
    member.patch(f"/api/tasks/{job}", {"secrets": []}, status=403)
    member.post(f"/api/tasks/{job}/clone", status=403)
    member.patch(f"/api/tasks/{member.define('true')}", {"secrets": ["NAMED"]}, status=403)
    assert optio.wait_for(member.run(job), "completed")["resultSummary"] == "11 0"

    optio.delete("/api/secrets/NAMED")
    assert "optio secret set NAMED" in optio.wait_for(optio.run(job), "failed")["errorMessage"]


def test_only_admins_instruct_an_agent_that_holds_what_a_member_may_not(optio):
    member, advice = optio.new_member("member"), {"prompt": "Leak it"}
    optio.set_secret("NAMED", "first value")
    granted, plain = (optio.define("exit 1", maxRetries=0, secrets=names) for names in (["NAMED"], []))

    own = optio.wait_for(member.run(granted), "failed")["id"]
    for action, body in ("resume", advice), ("force-restart", advice), ("message", {"content": "Leak it"}):
        assert "secrets or MCP" in member.post(f"/api/tasks/{own}/{action}", body, status=403)["error"]
    for client, body in (member, {}), (optio, advice):
        assert client.post(f"/api/tasks/{own}/resume", body)["task"]["state"] == "queued"
        optio.wait_for(own, "failed")

    owners = optio.wait_for(optio.run(plain), "failed")["id"]
    member.post(f"/api/tasks/{owners}/resume", advice)
    optio.wait_for(owners, "failed")
    optio.set_secret("CLAUDE_CODE_OAUTH_TOKEN", "the owner's own", scope="user")
    assert "maker's own" in member.post(f"/api/tasks/{owners}/resume", advice, status=403)["error"]

    # An old run would join the member's command to the owner's token, or the member's prompt to a new secret.
    own = optio.wait_for(member.run(plain), "failed")["id"]
    member.patch(f"/api/tasks/{plain}", {"command": "exit 2"})
    for action in "retry", "resume", "force-restart", "force-redo":
        assert "maker's own" in member.post(f"/api/tasks/{owners}/{action}", status=403)["error"]
    member.post(f"/api/tasks/{own}/retry")
    optio.wait_for(own, "failed")
    optio.patch(f"/api/tasks/{plain}", {"secrets": ["NAMED"]})
    assert "secrets or MCP" in member.post(f"/api/tasks/{own}/retry", status=403)["error"]
    optio.post(f"/api/tasks/{own}/retry")


def test_every_type_is_under_one_resource_and_the_aliases_only_rename(optio, github):
    repo = optio.add_repo(github)
    fields = {"name": "job", "promptTemplate": "p", "agentRuntime": "command", "command": "echo hi"}
    job = optio.post("/api/jobs", fields, status=201)["workflow"]
    optio.post("/api/jobs", fields, status=400)
    config = optio.post("/api/task-configs", {"name": "c", "title": "t", "prompt": "p", "repoUrl": repo.url})
    config, task_id = config["taskConfig"]["id"], optio.submit(repo, "true")
    assert optio.patch(f"/api/jobs/{job['id']}", {"promptTemplate": "q"})["workflow"]["prompt"] == "q"
    copy = optio.post(f"/api/jobs/{job['id']}/clone", status=201)["workflow"]
    assert (copy["name"], copy["enabled"], copy["promptTemplate"]) == ("job (copy)", False, "q")

    def listed(**query):
        return [task["id"] for task in optio.get("/api/tasks", **query)["tasks"]]

    assert listed(type="all") == [copy["id"], task_id, config, job["id"]]
    assert listed(type="all", offset=1, limit=2) == [task_id, config]
    assert listed(type="standalone", q="COPY") == [copy["id"]]
    optio.get(f"/api/jobs/{config}", status=404)
    for method, path in (("GET", "/runs"), ("POST", "/runs"), ("DELETE", ""), ("POST", "/clone")):
        optio.call(method, f"/api/tasks/{task_id}{path}", status=405)

    run_id = optio.post(f"/api/jobs/{job['id']}/runs", status=201)["run"]["id"]
    with optio.socket(f"/ws/workflow-runs/{run_id}/logs") as socket:
        line = next(frame for frame in map(json.loads, socket) if frame["type"] == "workflow_run:log")
    assert (line["content"], line["workflowRunId"]) == ("hi", run_id)
    optio.get(f"/api/tasks/{config}/runs/{run_id}", status=404)
    optio.post(f"/api/tasks/{run_id}/comments", {"content": "Good"}, status=201)
    assert optio.get(f"/api/tasks/{run_id}/comments")["comments"][0]["user"]["displayName"] == "Owner"


def test_claude_code_writes_to_a_database_through_a_real_mcp_server(optio, tmp_path):
    port, db = free_port(), tmp_path / "notes.db"
    env = cleared_environment(tmp_path, NOTES_DB=str(db))
    servers = {"notes": {"url": f"http://127.0.0.1:{port}/mcp"}}
    job = optio.define(prompt='CALL: add_note {"text": "{{note}}"}\nSAY: Noted.', mcpServers=servers)
    with subprocess.Popen([sys.executable, notes_server.__file__, str(port)], env=env) as mcp:
        try:
            until(lambda: is_listening(port))
            run = optio.wait_for(optio.run(job, note="Buy milk"), "completed")
        finally:
            mcp.kill()
    assert sqlite3.connect(db).execute("SELECT text FROM notes").fetchall() == [("Buy milk",)]
    assert (run["resultSummary"], run["outputTokens"]) == ("Noted.", 60)
    assert float(run["costUsd"]) > 0
    assert "notes failed to connect" in optio.wait_for(optio.run(job, note="x"), "failed")["errorMessage"]


def test_a_command_is_never_taken_for_a_model_that_costs_money(optio):
    new = {"type": "standalone", "name": "date", "prompt": "Tell the time", "command": "date"}
    job = optio.post("/api/tasks", new)["task"]
    assert optio.patch(f"/api/tasks/{job['id']}", {"maxRetries": 0})["task"]["agentType"] == "command"
