"""Budgets, and keys that the provider rejects. The agent here is a script that calls the model."""

import pytest

from tests.support.server import ANTHROPIC_KEY
from tests.support.waiting import until

CALL_COST = "0.000756"
CALL = """python3 -c '
import json, os, sys, urllib.request
message = {"role": "user", "content": sys.stdin.read()}
body = {"model": "claude-sonnet-4-6", "tools": [{"name": "t"}], "messages": [message]}
url, key = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", os.environ["ANTHROPIC_API_KEY"]
for _ in range(3):
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), {"x-api-key": key})).read()
'"""


@pytest.mark.parametrize("scope", ["workspace", "agent", "task"])
def test_a_monthly_budget_stops_the_spending_until_it_is_raised(optio, cli, scope):
    job = optio.define(CALL, name="spender")
    first = optio.wait_for(optio.run(job), "completed")
    assert first["budgetUsd"] == "25"

    whose = {"workspace": [], "agent": ["--agent", "command"], "task": ["--task", "spender"]}[scope]
    cli("budget", "set", "0.003", *whose)
    stopped = optio.wait_for(optio.run(job), "needs_attention")
    assert (stopped["attentionReason"], stopped["costUsd"]) == ("over_budget", CALL_COST)
    assert {row["spentUsd"] for row in optio.get("/api/budgets")["budgets"]} == {"0.003024"}
    assert "0.003024" in cli("budget", "ls").stdout

    cli("budget", "set", "none", *whose)
    optio.post(f"/api/tasks/{stopped['id']}/resume")
    optio.wait_for(stopped["id"], "completed")


def test_subtasks_count_against_the_budget_of_the_definition_that_they_descend_from(optio, github):
    def subtask(parent, command):
        body = {"title": "More", "prompt": "Do it", "command": command}
        return optio.post(f"/api/tasks/{parent}/subtasks", body)["subtask"]["id"]

    blueprint = optio.define("true", type="repo-blueprint", repoUrl=optio.add_repo(github).url, title="Work")
    optio.call("PUT", "/api/budgets", {"definitionId": blueprint, "monthlyUsd": "0.001"}, 200)
    stopped = optio.wait_for(subtask(subtask(optio.run(blueprint), "true"), CALL), "needs_attention")
    assert stopped["errorMessage"].startswith("Its definition has spent this month's budget.")
    [share] = optio.get("/api/costs")["byDefinition"]
    assert (share["key"], share["costUsd"]) == (blueprint, "0.001512")


def test_a_rejected_key_holds_the_tasks_behind_it_until_the_secret_changes(optio):
    job = optio.define(prompt="{{script}}", maxConcurrent=1)
    first, second = optio.run(job, script="WAIT: 1\nFAIL: 401"), optio.run(job, script="SAY: fine")
    assert "ANTHROPIC_API_KEY" in optio.wait_for(first, "failed")["errorMessage"]
    until(lambda: "ANTHROPIC_API_KEY" in optio.get(f"/api/tasks/{second}")["pendingReason"])
    optio.wait_for(optio.run(optio.define("true")), "completed")
    assert optio.task(second)["state"] == "queued"

    optio.set_secret("ANTHROPIC_API_KEY", f"{ANTHROPIC_KEY}-new")
    assert optio.wait_for(second, "completed")["resultSummary"] == "fine"
