"""An app task's turns: what its agent can do, and how people answer it."""

import json
from uuid import UUID, uuid4

import psycopg
import pytest
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionStatus

from optio.db.database import Database
from optio.db.feed import Listener
from optio.services.apps import links
from optio.services.apps.lost_hints import Net
from tests.apps.support import CHAT, DRAFT_REPLY, refused, script, watching
from tests.support.server import processes_with, stalled
from tests.support.waiting import until


def call(name, **arguments):
    return f"CALL: {name} {json.dumps(arguments)}"


def test_claude_code_asks_is_answered_and_writes_the_row(company, model):
    owner, person, marker = company.owner, company.person(), uuid4().hex
    company.agent(None, agentType="claude-code", instructions=f"Sign as {marker}.")
    asks = call("task_set_status", status="blocked", comment="Which printer?")
    company.publish({"draft_reply": DRAFT_REPLY | {"instructions": asks}})
    task = company.once(company.start(person), "blocked")
    assert task["result"] is None
    assert [said["body"] for said in person.get(f"/api/app-tasks/{task['id']}")["comments"]] == [
        "Which printer?"
    ]

    reply = [
        call("data_update", table="tickets", ids=[company.row], patch={"reply_draft": "Unplug it."}),
        call("task_comment", body="<b>Drafted</b>"),
        call("task_set_status", status="done"),
    ]
    person.post(f"/api/app-tasks/{task['id']}/status", {"status": "todo", "comment": "\n".join(reply)})
    assert company.once(task, "done")["result"] == "<b>Drafted</b>"
    assert company.ticket()["reply_draft"] == "Unplug it."
    continued = next(line for line in model.log.read_text().splitlines() if "Unplug it." in line)
    assert all(earlier in continued for earlier in (marker, "Which printer?", "It is on fire"))
    assert owner.get("/api/agents")["agents"][0]["spentUsd"] != "0"
    assert float(owner.task(task["id"])["costUsd"]) > 0


def test_an_agent_changes_only_its_fields_of_its_row_and_nothing_once_cancelled(company):
    row, other, marker = company.row, company.other_row, uuid4().hex
    command = script(f"""
        import signal  # {marker}
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        everything, mine = dict(field="id", op="is_not_null"), dict(field="subject", op="eq", value="Printer")
        tool("data_update", table="tickets", ids=["{row}"], patch=dict(reply_draft="x", secret="x"))
        tool("data_update", table="tickets", ids=["{row}", "{other}"], patch=dict(reply_draft="x"))
        tool("data_update", table="tickets", where=everything, patch=dict(reply_draft="x"))
        tool("data_update", table="other", ids=["{row}"], patch=dict(reply_draft="x"))
        tool("data_insert", table="tickets", rows=[dict()])
        tool("data_delete", table="tickets", ids=["{row}"])
        tool("data_create_table", name="mine", fields=[])
        tool("data_add_field", table="tickets", field=dict(name="x", kind="text"))
        tool("data_count", table="tickets")
        for count in range(10**9):
            try:
                tool("data_update", table="tickets", where=mine, patch=dict(reply_draft=str(count)))
            except OSError:
                time.sleep(0.02)
    """)
    agent = company.agent(command, level="schema")
    company.publish()
    untouched, task = company.ticket(other), company.start()
    company.owner.wait_for_log(task["id"], '"affected":1')
    allowed = f"forbidden: this task may change only reply_draft of row {row} in tickets, with data_update"
    assert company.owner.logs(task["id"])[:9] == [allowed] * 8 + ['{"count":2}']
    refusals, written = company.audit("write_refused"), company.audit("update")[0]
    assert {(each["actorId"], each["runId"]) for each in (*refusals, written)} == {(agent.id, task["id"])}
    assert len(refusals) == 8

    company.change(agent, level="read")
    company.owner.wait_for_log(task["id"], "nothing, because that requires write access (you have read)")
    paused_at = company.ticket()
    company.change(agent, level="write")
    until(lambda: company.ticket() != paused_at)
    company.owner.post(f"/api/apps/desk/tasks/{task['id']}/cancel")
    at_cancel = company.ticket()
    until(lambda: not processes_with(marker))
    assert (company.ticket(), company.ticket(other)) == (at_cancel, untouched)
    assert at_cancel["secret"] is None
    assert company.read(task)["status"] == "cancelled"


async def test_a_turn_ends_in_review_or_blocked_and_people_move_the_task_on(company, server):
    owner, person, viewer = company.owner, company.person(assign=None), company.person("viewer")
    owner.set_secret("HUSH", "the company's secret")
    person.http.post("/api/secrets", json={"name": "HUSH", "value": "the person's own", "scope": "user"})
    command = script("""
        print(os.listdir(".."), os.path.exists("../../left"), os.environ["HUSH"].startswith("the company"))
        open("../../left", "w").close()
        if "fail now" in prompt.split("As background")[0]:
            tool("task_set_status", status="in_review")
            sys.exit("out of paper")
        if "at length" in prompt:
            tool("task_comment", body=os.environ["HUSH"] + "😀" * 20_000)
        print("Hello")
    """)
    agent, stranger = company.agent(command, secrets=["HUSH"]), company.agent(name="Stranger")
    company.publish()
    task = company.start(person, "chat")
    page = f"/app-tasks/{task['id']}"
    reviewed = company.once(task, "needs_review")
    assert reviewed["result"] == "Hello"
    assert viewer.get(f"/api{page}")["description"].startswith("Say hello.\n\n## Data from the app")
    refused(stranger, page, None, "not_found: …")
    refused(viewer, f"{page}/comments", {"body": "x"}, "forbidden: Viewer access is read-only")
    refused(person, f"{page}/status", {"status": "blocked"}, "forbidden: …")

    with watching(person, task["id"]) as events:
        assert next(events) == reviewed
        person.post(f"/api/tasks/{task['id']}/comments", {"content": "fail now"})
        assert (commented := next(events))["updatedAt"] > reviewed["updatedAt"]
        assert commented["result"] == "Hello"
        newer = agent.post(f"/api{page}/comments", {"body": "Hi"})
        assert next(events)["result"] == "Hi"
        agent.delete(f"/api{page}/comments/{newer['id']}")
        assert next(events)["result"] == "Hello"
    company.change(agent, protected=True)
    refused(person, f"{page}/status", {"status": "todo"}, "forbidden: You can't assign work to Bot.")
    for action in ("retry", "resume", "force-redo", "message"):
        person.post(f"/api/tasks/{task['id']}/{action}", {"content": "x"}, 403)
    assert owner.post(f"/api{page}/status", {"status": "todo"})["status"] == "waiting"
    assert company.once(task, "blocked")["result"] is None
    assert "out of paper" in person.get(f"/api{page}")["reason"]
    refused(person, f"{page}/status", {"status": "done"}, "conflict: …")
    workflow = (await Temporal.connect(server.temporal_address)).get_workflow_handle(f"task-{task['id']}-1")
    described = await workflow.describe()
    assert (described.workflow_type, described.status) == ("AppTask", WorkflowExecutionStatus.RUNNING)

    owner.post(f"/api{page}/status", {"status": "todo", "comment": "at length"})
    company.once(task, "needs_review")
    done = person.post(f"/api{page}/status", {"status": "done"})
    assert (done["status"], len(done["result"]), done["result"][-2:]) == ("done", 20_001, "😀…")
    assert "secret" not in done["result"]
    refused(owner, f"{page}/status", {"status": "todo"}, "conflict: this task is already done")
    assert owner.logs(task["id"]).count(f"['{task['id']}'] False True") == 3
    await workflow.result()


def test_an_agent_that_spends_its_budget_is_stopped_mid_turn(company):
    asks = '{"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}'
    command = script(f"""
        headers = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}}
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        while True:
            urllib.request.urlopen(urllib.request.Request(url, b'{asks}', headers)).read()
    """)
    company.agent(command, budgetUsd="0.00005", maxConcurrent=1)
    company.publish({"chat": CHAT})
    for task in [company.start(template="chat") for _ in range(2)]:
        company.once(task, "blocked")
        assert company.owner.get(f"/api/app-tasks/{task['id']}")["reason"] == "The agent is over its budget."
    assert 0.00005 <= float(company.owner.get("/api/agents")["agents"][0]["spentUsd"]) < 0.0001
    refused(company.owner, f"/app-tasks/{task['id']}/status", {"status": "todo"}, "disabled: …")


@pytest.mark.parametrize("is_paused", [True, False])
def test_done_ends_the_right_to_write_and_an_agent_that_lingers_is_stopped(company, server, is_paused):
    marker = uuid4().hex
    command = script(f"""
        tool("task_set_status", status="done")  # {marker}
        tool("data_update", table="tickets", ids=["{company.row}"], patch=dict(reply_draft="late"))
        tool("task_set_status", status="blocked")
        time.sleep(600)
    """)
    agent = company.agent(command)
    company.publish()
    task = company.start()
    company.owner.wait_for_log(task["id"], "conflict: this task is already done")
    assert "nothing, because it is already done" in company.owner.logs(task["id"])[1]
    assert processes_with(marker)
    if is_paused:
        company.change(agent, status="paused")
    else:
        with psycopg.connect(server.database_url) as connection:
            earlier = "UPDATE runs SET completed_at = now() - interval '29 s' WHERE id = %s"
            connection.execute(earlier, [task["id"]])
            connection.execute("NOTIFY optio, 'test stops'")
    until(lambda: not processes_with(marker), "the agent to be stopped", 15)
    assert (company.read(task)["status"], company.read(task)["result"]) == ("done", None)
    assert company.ticket()["reply_draft"] is None


def test_a_move_between_blocked_and_review_is_news(company):
    agent = company.agent()
    company.publish()
    path = f"/api/app-tasks/{company.once(company.start(), 'working')['id']}/status"
    blocked, in_review = (agent.post(path, {"status": status}) for status in ("blocked", "in_review"))
    assert (blocked["status"], in_review["status"]) == ("blocked", "needs_review")
    assert in_review["updatedAt"] > blocked["updatedAt"]


@pytest.mark.slow
def test_a_watch_that_is_not_read_keeps_no_backlog(company, server):
    agent, count = company.agent(), 250
    company.publish()
    task_id = company.once(company.start(), "working")["id"]
    agent.post(f"/api/app-tasks/{task_id}/status", {"status": "in_review"})
    with stalled(company.owner, server, f"/api/apps/desk/watch?id={task_id}", b"needs_review") as connection:
        for number in range(count):
            agent.post(
                f"/api/app-tasks/{task_id}/comments", {"body": f"reply {number} " + "\U0001f600" * 20_000}
            )
        assert company.read({"id": task_id})["result"].startswith(f"reply {count - 1} ")
        received = bytearray()
        while f"reply {count - 1} ".encode() not in received[-(2 << 20) :]:
            received += connection.recv(1 << 20)
    assert received.count(b"reply ") < count / 2  # only what the buffers held, and then the latest


async def test_the_net_wakes_only_a_watch_that_has_missed_something(company, server):
    company.agent()
    company.publish()
    ids = [company.once(company.start(template="chat"), "working")["id"] for _ in range(2)]
    db, app_id = Database(server.database_url), UUID(company.owner.get("/api/apps")[0]["id"])
    net, behind, current = Net(db, 0.05), Listener(), Listener()  # on no feed, so they lose every hint
    first, second = [await links.get(db, app_id, UUID(each)) for each in ids]
    with net.under(current, {second.id: second}), net.under(behind, {first.id: first}):
        company.owner.post(f"/api/app-tasks/{first.id}/comments", {"body": "News"})
        assert await behind.wait(15)
        assert not await current.wait(0)
    await db.close()


def test_an_agent_reads_any_row_but_only_at_its_own_level(company):
    command = script(f"""
        print("level", json.loads(tool("data_my_access"))["level"])
        tool("data_list_tables")
        tool("data_describe_table", table="tickets")
        tool("data_get", table="tickets", id="{company.other_row}")
        tool("data_query", table="tickets", orderBy=[dict(field="subject")], limit=1, fields=["subject"])
    """)
    agent = company.agent(command)
    company.publish({"chat": CHAT})

    def answers(level):
        company.change(agent, level=level)
        task = company.once(company.start(template="chat"), "needs_review")
        _, told, *said = company.owner.logs(task["id"])
        assert told == f"level {level}"
        return said

    listed, described, got, queried = answers("read")
    assert '"name":"tickets"' in listed
    assert '"name":"subject"' in described
    assert company.other_row in got
    assert [row["subject"] for row in json.loads(queried)["rows"]] == ["Other"]
    assert [said.endswith("requires read access (you have none)") for said in answers("none")] == [True] * 4
