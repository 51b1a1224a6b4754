"""Model and MCP calls through the gateway, with the token of a turn that is kept waiting."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Barrier, Event

import httpx
import psutil
import pytest

from tests.gateway.support import Provider, gateway_client, hang_up, stream, whole
from tests.support import scripted_model as scripted
from tests.support.server import ANTHROPIC_KEY, running
from tests.support.waiting import until

MESSAGES, CHAT = "/models/anthropic/v1/messages", "/models/openai/chat/completions"
RESPONSES, GENERATE = (
    "/models/openai/responses",
    "/models/gemini/v1beta/models/g:streamGenerateContent?alt=sse",
)
SONNET = "claude-sonnet-4-6"
WAIT = 'echo "token $(echo $OPENAI_API_KEY | rev)"; sleep 120'
SPEND_UNROUTED = """cat <<RESULT
{"type": "result", "is_error": false, "result": "Holds ${#CLAUDE_CODE_OAUTH_TOKEN}", \
"model_usage_since_last_result": {"opus": {"inputTokens": 7, "costUSD": 1.5}}}
RESULT"""


@pytest.fixture(scope="module")
def _provider():
    with Provider() as provider, ThreadPoolExecutor(1) as thread:
        thread.submit(provider.serve_forever, 0.02)
        yield provider
        provider.shutdown()


@pytest.fixture
def provider(_provider):
    _provider.answers, _provider.calls = [], []
    return _provider


@pytest.fixture(scope="module")
def server(tmp_path_factory, _provider):
    urls = {f"OPTIO_{name}_URL": _provider.url for name in ("ANTHROPIC", "OPENAI", "GEMINI")}
    tools = tmp_path_factory.mktemp("tools")
    for name, script in ("codex", WAIT), ("claude", SPEND_UNROUTED):
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    with running(tmp_path_factory.mktemp("optio"), OPTIO_AGENT_PATH=str(tools), **urls) as server:
        yield server


@pytest.fixture
def start(optio, server, github):
    optio.set_secret("OPENAI_API_KEY", "made-up-openai")
    optio.set_secret("GEMINI_API_KEY", "made-up-gemini")

    def start(repo=None, **fields):
        task_id = optio.submit(repo or optio.add_repo(github), WAIT, **fields)
        return task_id, gateway_client(server, optio.wait_for_log(task_id, "token ").split()[1][::-1])

    return start


def events(dialect=scripted.anthropic, model=SONNET, **reply):
    return dialect(scripted.Reply(**reply), model)[1]


def totals(optio, task_id):
    task = optio.task(task_id)
    return task["inputTokens"], task["outputTokens"], task["costUsd"]


def test_every_format_is_passed_on_with_the_real_key_and_charged(optio, provider, start):
    task_id, gateway = start()
    formats = [
        (MESSAGES, scripted.anthropic, SONNET, "x-api-key", ANTHROPIC_KEY, "0.000756"),
        (RESPONSES, scripted.responses, "gpt-4.1", "authorization", "Bearer made-up-openai", "0.00045"),
        (CHAT, scripted.chat, "gpt-4.1", "authorization", "Bearer made-up-openai", "0.00045"),
        (GENERATE, scripted.gemini, "gemini-2.5-pro", "x-goog-api-key", "made-up-gemini", "0.000378"),
    ]
    made, spent = 0, Decimal(0)
    for route, dialect, model, header, key, price in formats:
        body, pieces = dialect(scripted.Reply(), model)
        for answer in whole(body), stream(*pieces):
            if dialect is scripted.chat and answer[2][0].startswith(b"data"):
                answer[2].append(b"data: [DONE]\n\n")
            provider.answers.append(answer)
            assert gateway.post(route, json={}).content == b"".join(answer[2])
            assert provider.calls[-1].headers[header] == key
            assert "optio_run_" not in str(provider.calls[-1].headers)
            made, spent = made + 1, spent + Decimal(price)
            assert totals(optio, task_id) == (120 * made, 30 * made, f"{spent.normalize():f}")


def test_writing_to_the_cache_costs_more(optio, provider, start):
    task_id, gateway = start()
    usage = {"input_tokens": 100, "cache_creation_input_tokens": 1000, "output_tokens": 10}
    provider.answers.append(whole({"model": SONNET, "usage": usage}))
    gateway.post(MESSAGES, json={})
    assert totals(optio, task_id) == (1100, 10, "0.0042")


def test_only_inference_that_can_be_counted_is_forwarded(provider, start):
    _, gateway = start()
    for route in (
        "anthropic/v1/files",
        "openai/responses/x/cancel",
        "gemini/v1beta/models/%2E%2E%2Fx:countTokens",
    ):
        refused = gateway.post(f"/models/{route}", json={})
        assert (refused.status_code, "only the routes" in refused.json()["error"]["message"]) == (404, True)
    assert gateway.get(CHAT).status_code == 404
    assert gateway.post(RESPONSES, json={"background": True}).status_code == 400
    assert (
        gateway.post(MESSAGES, headers={"x-api-key": "x"}).json()["error"]["type"] == "authentication_error"
    )
    assert provider.calls == []

    provider.answers.append(stream(*events(scripted.chat)))
    gateway.post(CHAT, json={"stream": True, "stream_options": {"include_usage": False}})
    assert json.loads(provider.calls[0].body)["stream_options"] == {"include_usage": True}


def test_an_agent_reaches_only_its_own_provider(provider, start):
    _, gateway = start(agentType="codex")
    provider.answers.append(stream(*events(scripted.responses)))
    assert [gateway.post(route, json={}).status_code for route in (MESSAGES, GENERATE, RESPONSES)] == [
        403,
        403,
        200,
    ]


def test_a_stream_is_not_buffered_and_a_cut_one_is_charged_an_estimate(optio, provider, start):
    task_id, gateway = start()
    seen = Event()
    provider.answers.append(stream(*events(text="word" * 500)[:4], lambda: seen.wait(60), hang_up))
    with gateway.stream("POST", MESSAGES, json={}) as answer:
        lines = answer.iter_lines()
        assert "message_start" in next(lines)
        seen.set()
        with pytest.raises(httpx.RemoteProtocolError):
            list(lines)
    until(lambda: totals(optio, task_id)[0])
    assert totals(optio, task_id)[:2] == (120, 500)


def test_a_cancel_cuts_a_call_under_way_which_is_still_charged(optio, provider, start):
    task_id, gateway = start()
    over = Event()
    provider.answers.append(stream(*events(scripted.responses)[:2], lambda: over.wait(60)))
    with gateway.stream("POST", RESPONSES, json={"model": "gpt-4.1", "input": "word" * 1000}) as answer:
        optio.post(f"/api/tasks/{task_id}/cancel")
        with pytest.raises(httpx.RemoteProtocolError):
            answer.read()
    over.set()
    assert 1000 < until(lambda: totals(optio, task_id)[0]) < 1020
    assert gateway.post(MESSAGES, json={}).status_code == 401


def test_a_rate_limit_is_waited_out_and_other_errors_are_passed_on_free(optio, provider, start):
    task_id, gateway = start()
    provider.answers += [whole({}, 429, **{"Retry-After": "0"}), whole({}, 529), stream(*events())]
    assert gateway.post(MESSAGES, json={}).status_code == 200
    provider.answers.append(whole({"error": {"message": f"{ANTHROPIC_KEY} is odd"}}, 500))
    failed = gateway.post(MESSAGES, json={})
    assert (failed.status_code, failed.json()) == (500, {"error": {"message": "[redacted] is odd"}})
    assert totals(optio, task_id) == (120, 30, "0.000756")


def test_a_call_that_is_held_counts_as_activity(optio, github, provider, start):
    task_id, gateway = start(optio.add_repo(github, stallThresholdMs=400))
    seen, over = set(), Event()
    provider.answers += [whole({}, 429), stream(lambda: over.wait(60), *events())]
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(gateway.post, MESSAGES, json={})
        until(lambda: seen.add(optio.task(task_id)["lastActivityAt"]) or len(seen) > 10)
        over.set()
        assert call.result().status_code == 200


@pytest.mark.parametrize(
    ("route", "status", "error", "advice"),
    [
        (MESSAGES, 401, {}, "optio secret set ANTHROPIC_API_KEY"),
        (GENERATE, 400, {"details": [{"reason": "API_KEY_INVALID"}]}, "optio secret set GEMINI_API_KEY"),
        (CHAT, 429, {"code": "insufficient_quota", "message": "No credit."}, "OPENAI_API_KEY: No credit."),
    ],
)
def test_a_key_that_cannot_work_fails_the_task(optio, provider, start, route, status, error, advice):
    task_id, gateway = start()
    provider.answers.append(whole({"error": error}, status))
    assert gateway.post(route, json={}).status_code == 403
    assert advice in optio.wait_for(task_id, "failed")["errorMessage"]


@pytest.mark.parametrize(("model", "cost"), [(SONNET, "0.001512"), ("my-own", None)])
def test_the_call_after_the_budget_is_refused(optio, provider, start, model, cost):
    task_id, gateway = start(budgetUsd="0.001" if cost else "0.003")
    for _ in range(2):
        provider.answers.append(stream(*events(model=model)))
        assert gateway.post(MESSAGES, json={}).status_code == 200
    assert gateway.post(MESSAGES, json={}).status_code == 403
    assert "has spent its budget" in optio.wait_for(task_id, "needs_attention")["errorMessage"]
    assert (len(provider.calls), totals(optio, task_id)) == (2, (240, 60, cost))


def test_calls_made_all_at_once_end_one_call_over_the_budget(optio, provider, start):
    task_id, gateway = start(budgetUsd="0.001")
    provider.answers += [stream(*events()) for _ in range(20)]
    with ThreadPoolExecutor(20) as threads:
        for _ in range(20):
            threads.submit(gateway.post, MESSAGES, json={})
    assert optio.wait_for(task_id, "needs_attention")["attentionReason"] == "over_budget"
    assert (len(provider.calls), totals(optio, task_id)) == (2, (240, 60, "0.001512"))


def test_calls_that_the_budget_covers_run_side_by_side(provider, start):
    _, gateway = start()
    all_under_way = Barrier(20, timeout=20)
    provider.answers += [stream(all_under_way.wait, *events()) for _ in range(20)]
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(lambda _: gateway.post(MESSAGES, json={}), range(20)))
    assert all("message_stop" in answer.text for answer in answers)


def test_a_credential_that_cannot_be_routed_is_announced_and_starts_no_turn_over_budget(optio):
    optio.delete("/api/secrets/ANTHROPIC_API_KEY")
    optio.set_secret("CLAUDE_CODE_OAUTH_TOKEN", "made-up-subscription")
    optio.call("PUT", "/api/budgets", {"monthlyUsd": "1"})
    job = optio.define(agentType="claude-code")
    first = optio.wait_for(optio.run(job), "completed")
    assert (first["resultSummary"], first["inputTokens"], first["costUsd"]) == ("Holds 20", 7, "1.5")
    assert "the CLI holds it. Usage is the CLI's own figure" in optio.logs(first["id"])[0]

    second = optio.wait_for(optio.run(job), "needs_attention")
    assert (second["attentionReason"], second["costUsd"]) == ("over_budget", None)
    assert optio.logs(second["id"]) == []


def test_an_mcp_server_gets_its_credentials_from_the_gateway(optio, github, provider, start):
    optio.set_secret("DOCS", "made-up-docs")
    servers = {"docs": {"url": f"{provider.url}/docs?v=1", "headers": {"X-Key": "key ${DOCS}"}}}
    _, gateway = start(optio.add_repo(github, mcpServers=servers))
    for method in "GET", "POST", "DELETE":
        provider.answers.append(whole({"ok": True}, **{"Mcp-Session-Id": "out"}))
        answer = gateway.request(method, "/mcp/docs?v=2", headers={"Mcp-Session-Id": "in"})
        call = provider.calls[-1]
        assert (answer.json(), answer.headers["mcp-session-id"]) == ({"ok": True}, "out")
        assert (call.method, call.path, call.headers["x-key"]) == (method, "/docs?v=1", "key made-up-docs")
        assert (call.headers["mcp-session-id"], call.headers["authorization"]) == ("in", None)
    assert gateway.post("/mcp/other").status_code == 404


def test_a_database_outage_loses_no_call_and_no_charge(optio, server, provider, start):
    task_id, gateway = start()

    def stop_the_database():
        [pid_file] = server.data.glob("**/postmaster.pid")
        postgres = psutil.Process(int(pid_file.read_text().split()[0]))
        postgres.send_signal(signal.SIGINT)
        postgres.wait(30)

    provider.answers += [stream(*events()[:2], stop_the_database, *events()[2:]), stream(*events())]
    assert all("message_stop" in gateway.post(MESSAGES, json={}).text for _ in range(2))
    until(lambda: optio.http.get(f"/api/tasks/{task_id}").is_success)
    assert totals(optio, task_id) == (240, 60, "0.001512")
