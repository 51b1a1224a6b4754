"""Starting, listing and cancelling app tasks."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg

from tests.apps.support import CHAT, DRAFT_REPLY, refused, watching

UNAVAILABLE = "The agent is paused or not available right now."
TASKS = "/apps/desk/tasks"
POSTPONED = "The agent will pick this up when the company's scheduling allows."


def test_the_checks_run_in_order_and_a_refusal_leaves_nothing(company):
    """Every requirement fails at first, and they are put right one by one."""
    owner, person = company.owner, company.person("viewer", assign=None)
    agent = company.agent(level="read", status="paused", protected=True, budgetUsd=0)
    asked = {"template": "nothing", "version": 1}

    def meets(error, then=None, **fields):
        refused(person, TASKS, asked, error)
        asked.update(fields)
        return then and then()

    def set_member(**fields):
        return lambda: owner.patch(f"/api/members/{person.id}", fields)

    def set_agent(**fields):
        return lambda: company.change(agent, **fields)

    refused(agent, TASKS, {}, "forbidden: only a person using an app can start a task")
    meets("forbidden: Viewer access is read-only", set_member(role="operator", status="suspended"))
    meets("forbidden: open an app requires read access (you have none)", set_member(status="active"))
    company.save({"draft_reply": DRAFT_REPLY | {"title": "Old"}, "chat": CHAT})
    app = meets('not_found: app "desk" is not published', company.publish)
    group = f"/api/groups/{company.group(appIds=[app['id']], level='read')}"
    meets("forbidden: You don't have access to this app. Ask a company admin.")
    owner.patch(group, {"memberIds": [person.id]})
    meets('not_found: app "desk" has no task template "nothing"', template="draft_reply")
    meets("conflict: This app was updated. Reload the page.", version=2)
    meets("invalid: this task needs a rowId", rowId=5)
    meets("invalid: this task needs a rowId", rowId=f"{company.row}\n")
    meets("invalid: id must be a uuid", rowId=str(uuid4()))
    meets("not_found: no row in tickets has that id", rowId=company.row.upper())
    refused(
        person, TASKS, asked | {"template": "chat", "version": 1}, "invalid: this task doesn't take a rowId"
    )
    meets("forbidden: You can only read Data, so you can't ask an agent to change it.")
    owner.patch(group, {"level": None})
    company.change(agent, name="Renamed", status="pending_approval")
    meets("invalid: task inputs must be an object", inputs={"tone": "formal"})
    gone = "disabled: This app's agent 'Bot' no longer exists. Ask a person to republish it."
    meets(gone, set_agent(status="paused"))
    meets("disabled: Renamed is paused. Try again when it has been resumed.", set_agent(status="active"))
    meets("forbidden: Ask an admin to give Renamed write access to Data.", set_agent(level="write"))
    meets("forbidden: You can't assign work to Renamed.", set_member(assign=[agent.id]))
    assert owner.get(f"/api{TASKS}") == company.audit("app_task_start") == []

    meets("disabled: The agent is over its budget. The task was cancelled; try again later.")
    [task], [cancel, start] = owner.get(f"/api{TASKS}"), owner.get("/api/audit", limit=2)["rows"]
    assert (task["status"], task["rowId"]) == ("cancelled", company.row)
    details = {
        "app": "desk",
        "appId": app["id"],
        "version": 2,
        "template": "draft_reply",
        "agentId": agent.id,
    }
    details |= {"issueId": task["id"], "via": "app@desk@2"}
    assert [(row["operation"], row["actorId"], row["table"], row["details"]) for row in (start, cancel)] == [
        ("app_task_start", person.id, "tickets", details),
        ("app_task_cancel", person.id, "tickets", details | {"reason": "wake_refused"}),
    ]


def test_who_may_give_work_to_a_protected_agent(company):
    agent, other = company.agent(budgetUsd=0), company.agent(name="Other")
    company.publish()
    people = [company.person(), company.person(), company.person("admin")]
    people += [company.person(assign=[agent.id]), company.person(assign=[other.id])]
    people += [company.person("admin", assign=None)]

    def allowed():  # those who pass meet the spent budget
        answers = [person.http.post(f"/api{TASKS}", json={"template": "chat"}).json() for person in people]
        return [{"disabled": 1, "forbidden": 0}[answer["code"]] for answer in answers]

    assert allowed() == [1, 1, 1, 1, 1, 1]
    group = company.group(agentIds=[agent.id], memberIds=[people[0].id])
    assert allowed() == [1, 0, 1, 1, 0, 0]
    company.owner.patch(f"/api/groups/{group}", {"agentIds": []})
    company.change(agent, protected=True)
    assert allowed() == [1, 1, 1, 1, 0, 0]


def test_limits_hold_under_simultaneous_starts_and_a_paused_agent_strands_nothing(company, server):
    owner, agent, people = company.owner, company.agent(maxConcurrent=1), [company.person() for _ in range(5)]
    company.publish()

    def start(person, **headers):
        return person.http.post(f"/api{TASKS}", json={"template": "chat"}, headers=headers)

    with ThreadPoolExecutor(40) as threads:
        replies = list(threads.map(start, people * 8))
        assert Counter((reply.status_code, reply.json().get("error")) for reply in replies) == {
            (200, None): 25,
            (429, "limit: this app already has 25 open tasks"): 15,
        }
        *waiting, first = listed = owner.get(f"/api{TASKS}")
        assert [task["startedAt"] for task in listed] == sorted(
            (task["startedAt"] for task in listed), reverse=True
        )
        company.once(first, "working")
        assert {(task["status"], task["waitingReason"]) for task in waiting} == {("waiting", POSTPONED)}
        assert "agent's limit of 1" in owner.get(f"/api/tasks/{waiting[0]['id']}")["pendingReason"]

        company.change(agent, status="paused")
        refused(owner, f"/app-tasks/{first['id']}/status", {"status": "todo"}, f"disabled: {UNAVAILABLE}")
        company.change(agent, status="active", budgetUsd=0)
        assert [(task["status"], task["waitingReason"]) for task in owner.get(f"/api{TASKS}")] == [
            ("blocked", None)
        ] * 25
        assert owner.get(f"/api/app-tasks/{first['id']}")["reason"] == UNAVAILABLE
        for task in listed:
            owner.post(f"/api{TASKS}/{task['id']}/cancel")
        refusals = Counter(reply.json()["error"][:30] for reply in threads.map(start, [owner] * 14))
        assert refusals == {"disabled: The agent is over it": 10, "limit: at most 10 tasks a minu": 4}

        with psycopg.connect(server.database_url) as connection:
            earlier = "UPDATE task_links SET started_at = started_at - interval '61 s' WHERE agent_id = %s"
            connection.execute(earlier, [agent.id])
        company.change(agent, budgetUsd=None)
        repeats = threads.map(lambda _: start(owner, **{"Idempotency-Key": "k"}).json()["id"], range(12))
        assert len(set(repeats)) == 1
    assert len(company.audit("app_task_start")) == 36
    company.change(agent, budgetUsd=0)
    for person in [company.person(), company.person()] * 8:
        start(person)
    assert len(owner.get(f"/api{TASKS}")) == 50


def test_a_task_is_read_by_all_in_its_app_and_cancelled_by_its_starter_or_a_manager(company):
    owner, agent = company.owner, company.agent(maxConcurrent=1)
    starter, colleague = company.person(appsOnly=True), company.person()
    company.publish()
    company.publish(slug="other")
    task, queued = company.start(starter), company.start(starter, "chat")
    path = f"{TASKS}/{task['id']}"
    assert task == {
        "id": task["id"],
        "template": "draft_reply",
        "rowId": company.row,
        "status": "waiting",
        "waitingReason": None,
        "startedBy": {"userId": starter.id},
        "startedAt": task["startedAt"],
        "updatedAt": task["startedAt"],
        "result": None,
        "url": f"/tasks/{task['id']}",
    }
    assert colleague.get(f"/api{TASKS}", template="chat") == [queued] == [company.read(queued)]
    assert [
        len(colleague.get(f"/api{TASKS}", rowId=row)) for row in (company.row, company.other_row, "x")
    ] == [1, 0, 0]
    for elsewhere in (f"/apps/other/tasks/{task['id']}", f"{TASKS}/x", f"/apps/other/watch?id={task['id']}"):
        refused(colleague, elsewhere, None, "not_found: no task from this app has that id")
    refused(colleague, f"/apps/desk/watch?id={','.join('abcdefghijk')}", None, "limit: …")
    assert len(owner.get("/api/tasks", type="app-task")["tasks"]) == 2
    run, created = starter.task(task["id"]), starter.events(task["id"])[0]
    assert (run["type"], run["title"], run["createdBy"]) == ("app-task", "Answer Printer", starter.id)
    assert (created["userId"], created["trigger"]) == (starter.id, "app_task_start")

    with watching(colleague, queued["id"], "unknown") as events:
        assert [next(events).get("code"), next(events)] == ["not_found", queued]
        owner.patch(f"/api/members/{colleague.id}", {"role": "viewer"})
        assert [(event["id"], event["code"]) for event in events] == [(queued["id"], "forbidden")]
    owner.patch(f"/api/members/{colleague.id}", {"role": "operator"})

    refused(agent, f"{path}/cancel", {}, "forbidden: only a person using an app can cancel a task")
    not_theirs = "forbidden: only the person who started this task or a company admin can cancel it"
    refused(colleague, f"{path}/cancel", {}, not_theirs)
    colleague.post(f"/api/tasks/{task['id']}/cancel", status=403)
    company.once(task, "working")
    company.publish()
    assert not owner.post(f"/api{TASKS}/{queued['id']}/cancel")["runMayContinue"]
    cancelled = starter.post(f"/api{path}/cancel")
    assert (cancelled["status"], cancelled.pop("runMayContinue"), cancelled) == (
        "cancelled",
        True,
        company.read(task),
    )
    refused(starter, f"{path}/cancel", {}, "conflict: this task is already cancelled")
    refused(
        agent,
        f"/app-tasks/{task['id']}/status",
        {"status": "done"},
        "conflict: this task is already cancelled",
    )
    for action in ("retry", "resume", "force-redo", "message"):
        owner.post(f"/api/tasks/{task['id']}/{action}", {"content": "x"}, 409)
    assert [row["details"]["via"] for row in company.audit("app_task_cancel")] == ["app@desk@2"] * 2
    assert "Printer" not in str(owner.get("/api/audit"))

    owner.delete(f"/api/agents/{agent.id}")
    assert owner.get(f"/api/app-tasks/{task['id']}")["agent"]["name"] == "A deleted agent"
    owner.post("/api/apps/desk/archive")
    company.publish({})
    assert owner.get(f"/api{TASKS}") == []


def test_a_damaged_record_is_refused_and_the_databases_words_reach_nobody(company, server):
    company.agent()
    app = company.publish()
    with psycopg.connect(server.database_url) as connection:
        connection.execute("UPDATE app_versions SET agent_ids = NULL WHERE app_id = %s", [app["id"]])
        own = connection.execute("SELECT id FROM data_tables WHERE workspace_id = %s", [app["companyId"]])
        connection.execute(f"ALTER TABLE optio_data.t{own.fetchone()[0].hex} DROP c1")
    not_set_up = "disabled: This app's agent 'Bot' isn't set up. Ask a person to republish it."
    refused(company.owner, TASKS, company.asking(), not_set_up)
    assert company.owner.get("/api/apps/desk/publish-preview")["tasks"]["list"][0]["changed"]
    refused(company.owner, "/tables/tickets/rows", {"rows": [{"body": "hush"}]}, "error: internal error", 500)
    assert "hush" not in server.log.read_text()
