"""Each of the five real CLIs, in its sandbox, against the scripted model."""

import asyncio
import json
import signal
import time
from decimal import Decimal
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace
from uuid import uuid4

import pytest

from optio.agent_types import AGENT_TYPES
from optio.programs import Programs
from optio.settings import Settings
from tests.apps.support import DRAFT_REPLY, Company
from tests.gateway.support import gateway_client
from tests.support import scripted_model as scripted
from tests.support.server import processes_with, running
from tests.support.waiting import until

pytestmark = pytest.mark.agents

# Model, key, and the dollars for one scripted answer: 100 fresh, 20 cached and 30 output tokens.
AGENTS = {
    "claude-code": ("claude-sonnet-4-6", "ANTHROPIC_API_KEY", "0.000756"),
    "codex": ("gpt-4.1", "OPENAI_API_KEY", "0.00045"),
    "copilot": ("gpt-4.1", "OPENAI_API_KEY", "0.00045"),
    "gemini": ("gemini-2.5-pro", "GEMINI_API_KEY", "0.000378"),
    "opencode": ("anthropic/claude-sonnet-4-6", "ANTHROPIC_API_KEY", "0.000756"),
}
FILES = {file.name: file.read_text() for file in Path(__file__).with_name("repo").glob("*.*")}
# Closes the sandbox's only way out, since the CLIs would contact their makers, and then runs the real one.
WRAPPER = """#!/bin/sh
export {proxies}
{{ env; cat "$HOME/.codex/config.toml"; }} >"$HOME/launch.txt" 2>/dev/null
[ ! -e forget ] || (cd && rm -rf {conversation})
exec '{program}' "$@"
"""
OUTAGE_S = 120
each_agent = pytest.mark.parametrize("agent", AGENTS)


class HeldModel(scripted.Handler):
    """A `WAIT` lasts until the test ends it."""

    def play(self, dialect, path, body):
        if scripted.plan(body).delay:
            self.server.wait_is_over.wait()
        super().play(dialect, path, body)


@pytest.fixture(scope="module")
def _model():
    with ThreadingHTTPServer(("127.0.0.1", 0), HeldModel) as model:
        Thread(target=model.serve_forever).start()
        model.url = f"http://127.0.0.1:{model.server_port}"
        yield model
        model.shutdown()


@pytest.fixture
def model(_model, tmp_path):
    """A log for each test, since requests are large and waits read it often."""
    log = HeldModel.log_path = tmp_path / "requests.jsonl"
    log.touch()
    _model.wait_is_over = Event()
    yield SimpleNamespace(url=_model.url, log=log, wait_is_over=_model.wait_is_over)
    _model.wait_is_over.set()


@pytest.fixture(scope="module")
def server(tmp_path_factory, _model):
    tools = tmp_path_factory.mktemp("tools")
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    proxies = " ".join(f"{name}=http://optio:closed@127.0.0.1:1" for name in names)
    for agent in map(AGENT_TYPES.get, AGENTS):
        program = asyncio.run(Programs(Settings()).npm_program(agent.program))
        wrapper, conversation = tools / agent.program.command, " ".join(agent.conversation_paths)
        wrapper.write_text(WRAPPER.format(proxies=proxies, conversation=conversation, program=program))
        wrapper.chmod(0o755)
    urls = {
        "OPTIO_ANTHROPIC_URL": _model.url,
        "OPTIO_OPENAI_URL": f"{_model.url}/v1",
        "OPTIO_GEMINI_URL": _model.url,
    }
    with running(tmp_path_factory.mktemp("optio"), OPTIO_AGENT_PATH=str(tools), **urls) as server:
        yield server


@pytest.fixture
def start(optio, github):
    for _, key, _ in AGENTS.values():
        optio.set_secret(key, f"made-up-{key}-kept-outside")

    def start(agent, *script, repo=None, **fields):
        fields = {"agentType": agent, "model": AGENTS[agent][0], "prompt": "\n".join(script)} | fields
        return optio.submit(repo or optio.add_repo(github, FILES), **fields)

    return start


def calls(model, marker):
    """The requests whose body holds the marker, without side requests such as for a title."""
    logged = [json.loads(line) for line in model.log.read_text().split("\n")[:-1] if marker in line]
    return [call for call in logged if call["body"].get("tools") or "marker" in call["body"]]


def resume(optio, task_id, *script, **fields):
    optio.post(f"/api/tasks/{task_id}/resume", {"prompt": "\n".join(script), **fields})
    return optio.wait_for(task_id, "pr_opened")


def resume_after_failed_check(optio, repo, task_id, *script):
    repo.set_check(repo.pulls()[0].head_sha, "tests", "failure")
    optio.wait_for(task_id, "needs_attention")
    return resume(optio, task_id, *script)


def results(optio, task_id):
    entries = optio.get(f"/api/tasks/{task_id}/logs", logType="tool_result", limit=1000)["logs"]
    return "\n".join(entry["content"] for entry in entries)


@pytest.mark.timeout(OUTAGE_S + 240)
def test_every_agent_carries_on_through_an_outage(optio, server, model, start):
    """Each is in the middle of a model call. This comes first, so that the other tests run meanwhile."""
    marker = uuid4().hex
    script = ["RUN: echo before-$((1+1)); touch a", "WAIT: 1", "RUN: echo after-$((1+1))", "SAY: Done."]
    tasks = {agent: start(agent, f"{marker}-{agent}", *script) for agent in AGENTS}
    until(lambda: all(len(calls(model, f"{marker}-{agent}")) >= 2 for agent in AGENTS), timeout=120)
    server.stop(signal.SIGTERM)
    model.wait_is_over.set()
    time.sleep(OUTAGE_S)
    server.start()
    for agent, task_id in tasks.items():
        assert optio.wait_for(task_id, "pr_opened")["resultSummary"] == "Done.", agent
        printed, triggers = results(optio, task_id), [event["trigger"] for event in optio.events(task_id)]
        assert (printed.count("before-2"), printed.count("after-2")) == (1, 1), agent
        assert triggers.count("worktree_created") == 1, agent


@each_agent
def test_it_opens_a_pull_request_with_no_key_and_is_resumed(optio, github, server, model, start, agent):
    optio.set_secret("GIVEN", "made-up-and-let-in")
    repo, marker = optio.add_repo(github, FILES, secrets=["GIVEN"]), uuid4().hex
    task_id = start(
        agent,
        f"Task {marker}",
        "RUN: sh search.sh key 'kept-outsid[e]'; sh search.sh secret 'and-let-i[n]'; echo ${#GIVEN} letters",
        "RUN: grep -o 'optio_run_[0-9a-f]*' ~/launch.txt | head -1 | rev | tee /tmp/here > token.txt",
        "SAY: Wrote made-up-and-let-in down.",
        repo=repo,
    )
    first = optio.wait_for(task_id, "pr_opened")
    assert first["resultSummary"] == "Wrote [redacted] down."
    assert "key: absent\nsecret: found\n18 letters" in results(optio, task_id)
    assert all(f"made-up-{AGENTS[agent][1]}-kept" in str(call["headers"]) for call in calls(model, marker))
    token = repo.read("token.txt", first["branch"]).strip()[::-1]
    assert token.startswith("optio_run_")
    assert gateway_client(server, token).post("/models/anthropic/v1/messages", json={}).status_code == 401

    look = "RUN: (test -e /tmp/here && echo same || echo another) >> sandboxes.txt"
    resume_after_failed_check(optio, repo, task_id, look, "SAY: Second.")
    optio.patch(f"/api/repos/{repo.id}", {"networkPolicy": "restricted"})  # which takes another sandbox
    third = resume_after_failed_check(optio, repo, task_id, f"{look}; touch forget", "SAY: Third.")
    assert (third["sessionId"], third["resultSummary"]) == (first["sessionId"], "Third.")
    assert repo.read("sandboxes.txt", first["branch"]) == "same\nanother\n"
    assert "Second." in json.dumps(calls(model, marker)[-1]["body"])
    assert len(calls(model, marker)) == 7
    assert (third["inputTokens"], third["outputTokens"]) == (7 * 120, 7 * 30)
    assert Decimal(third["costUsd"]) == 7 * Decimal(AGENTS[agent][2])

    fresh = resume_after_failed_check(optio, repo, task_id, "Some feedback.")
    told = json.dumps(calls(model, marker)[-1]["body"])
    assert fresh["sessionId"] not in (None, first["sessionId"])
    assert ("Some feedback." in told, "Second." in told) == (True, False)
    assert [event["trigger"] for event in optio.events(task_id)].count("conversation_lost") == 1


@each_agent
def test_a_cancel_ends_a_child_that_keeps_calling_the_model(optio, model, start, agent):
    marker = uuid4().hex
    child = f"setsid python3 keep_calling.py {marker} </dev/null >/dev/null 2>&1 & sleep 8"
    task_id = start(agent, f"RUN: {child}", "WAIT: 1")
    until(lambda: calls(model, f"child of {marker}"))
    optio.post(f"/api/tasks/{task_id}/cancel")
    made = len(calls(model, f"child of {marker}"))
    until(lambda: not processes_with(marker))
    assert len(calls(model, f"child of {marker}")) <= made + 1  # one may have been on its way


@each_agent
def test_a_wrong_key_fails_at_once(optio, model, start, agent):
    marker = uuid4().hex
    task = optio.wait_for(start(agent, marker, "FAIL: 401"), "failed", timeout=30)
    assert f"optio secret set {AGENTS[agent][1]}" in task["errorMessage"]
    assert len(calls(model, marker)) == 1


@each_agent
def test_a_long_turn_stops_at_its_budget_and_is_resumed_with_more(optio, github, model, start, agent):
    repo, marker, price = optio.add_repo(github), uuid4().hex, Decimal(AGENTS[agent][2])
    steps = [f"RUN: echo {step} >> steps.txt" for step in range(20)]
    task_id = start(agent, marker, *steps, repo=repo, budgetUsd=str(round(price * Decimal("2.5"), 6)))
    task = optio.wait_for(task_id, "needs_attention")
    assert (len(calls(model, marker)), Decimal(task["costUsd"])) == (3, 3 * price)

    resumed = resume(optio, task_id, "SAY: Enough.", budgetUsd="1")
    assert (resumed["sessionId"], resumed["resultSummary"]) == (task["sessionId"], "Enough.")
    assert repo.read("steps.txt", task["branch"]) == "0\n1\n2\n"


@each_agent
def test_it_uses_mcp_servers(optio, github, model, start, agent):
    optio.set_secret("GIVEN", "one$two")
    optio.set_secret("REMOTE", "made-up-mcp-kept-outside")
    servers = {
        "remote": {"url": f"{model.url}/mcp", "headers": {"Authorization": "Bearer ${REMOTE}"}},
        "local": {"command": "python3", "args": ["stdio_server.py"], "env": {"WORD": "${GIVEN}"}},
    }
    repo, marker = optio.add_repo(github, FILES, secrets=["GIVEN"], mcpServers=servers), uuid4().hex
    script = [
        f'CALL: echo {{"text": "{marker}"}}',
        "CALL: reveal {}",
        "RUN: sh search.sh key 'kept-outsid[e]'",
    ]
    task_id = start(agent, *script, repo=repo)
    optio.wait_for(task_id, "needs_attention")
    assert all(text in results(optio, task_id) for text in (marker, "owt$eno http:", "key: absent"))
    [call] = [line for line in model.log.read_text().splitlines() if marker in line and "tools/call" in line]
    assert "Bearer made-up-mcp-kept-outside" in call


@each_agent
@pytest.mark.usefixtures("model", "start")
def test_it_does_an_app_task(optio, agent):
    company = Company(optio)
    company.agent(None, agentType=agent, model=AGENTS[agent][0])
    update = {"table": "tickets", "ids": [company.row], "patch": {"reply_draft": "Unplug it."}}
    script = f'CALL: data_update {json.dumps(update)}\nCALL: task_set_status {{"status": "done"}}'
    company.publish({"draft_reply": DRAFT_REPLY | {"instructions": script}})
    optio.wait_for(company.start()["id"], "completed")
    assert company.ticket()["reply_draft"] == "Unplug it."


@each_agent
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_mcp_server_that_fails_ends_the_task_unspent(optio, github, model, start, agent, transport):
    broken = {"command": "false"} if transport == "stdio" else {"url": f"{model.url}/nothing"}
    repo, marker = optio.add_repo(github, mcpServers={"broken": broken}), uuid4().hex
    task = optio.wait_for(start(agent, marker, repo=repo), "failed", timeout=30)
    assert "The MCP server broken failed to connect" in task["errorMessage"]
    assert calls(model, marker) == []


@pytest.mark.parametrize(
    ("agent", "name", "route"),
    [
        ("codex", None, "/v1/responses"),
        ("copilot", None, "/v1/responses"),
        ("copilot", "claude-sonnet-4-6", "/v1/messages"),
        ("opencode", "gpt-5.5", "/v1/responses"),
        ("opencode", "gemini-2.5-pro", "/v1beta/models/gemini-2.5-pro:streamGenerateContent"),
        ("opencode", "ollama/my-own", "/v1/chat/completions"),
    ],
)
def test_the_model_decides_the_provider(optio, model, start, agent, name, route):
    marker = uuid4().hex
    task = optio.wait_for(start(agent, marker, "SAY: Hello.", model=name), "needs_attention")
    assert (task["resultSummary"], [call["path"] for call in calls(model, marker)]) == ("Hello.", [route])
    assert (task["costUsd"] is None) == (name == "ollama/my-own")
