"""App tasks: a start, a change, a tool call, a page of a large table, and what idle watches cost."""

import json
import socket
import time
from contextlib import ExitStack

import psycopg

from benchmarks.workloads import median_ms, timed
from tests.apps.support import Company, script, watching
from tests.support.server import running

ROWS, WATCHES, IDLE_S = 100_000, 500, 25
FILTERS = {
    "eq": {"field": "status", "op": "eq", "value": "s7"},
    "one_match": {"field": "number", "op": "eq", "value": ROWS - 1},
    "contains": {"field": "subject", "op": "contains", "value": "NUMBER 9999"},
}
_CALL_TOOLS = """
calls = {
    "data_get": dict(table="tickets", id=row),
    "data_query": dict(table="big"),
    "data_update": dict(table="tickets", ids=[row], patch=dict(reply_draft="Hello")),
    "task_get": {},
    "task_comment": dict(body="Hello"),
}
times = {name: [] for name in calls}
for name, arguments in calls.items():
    for _ in range(51):
        began = time.perf_counter()
        assert tool(name, **arguments).startswith("{")
        times[name].append(time.perf_counter() - began)
print("times", json.dumps(times), flush=True)
time.sleep(600)
"""


def apps(folder, settings):
    with running(folder, **settings) as server:
        company = Company(server.client)
        agent = company.agent(script(f"row = '{company.row}'{_CALL_TOOLS}"), maxConcurrent=1)
        company.publish()
        figures = _pages(company.owner)
        working = company.start()  # it keeps the agent's one slot, so the others only queue
        figures |= _tool_calls(company.owner, working)
        people = [company.person() for _ in range(3)]
        starts = [timed(lambda person=person: company.start(person)) for person in people * 7]
        task = company.start()
        return figures | {
            "app_task_start_ms": median_ms(starts),
            "app_task_change_ms": median_ms(_changes(company, agent, task)),
            "app_task_idle_watch_queries": _idle_queries(server, task),
        }


def _pages(owner):
    lines = (f"{n},s{n % 50},Ticket number {n} about a printer,{n * 7919 % 1000}" for n in range(ROWS))
    csv = "\n".join(["number,status,subject,rank", *lines])
    figures = {
        "data_import_100k_s": round(timed(lambda: owner.post("/api/tables/big/import", {"csv": csv})), 2)
    }
    for name, where in FILTERS.items():
        query = {"where": where, "orderBy": [{"field": "rank", "direction": "desc"}]}
        times = [
            timed(lambda query=query: owner.post("/api/tables/big/rows/query", query)) for _ in range(21)
        ]
        figures[f"data_page_{name}_ms"] = median_ms(times)
    return figures


def _tool_calls(owner, task):
    """As an agent in its sandbox sees them."""
    times = json.loads(owner.wait_for_log(task["id"], "times ").removeprefix("times "))
    figures = {f"tool_{name}_ms": median_ms(each) for name, each in times.items()}
    return figures | {"tool_first_call_ms": median_ms(times["data_get"][:1])}


def _changes(company, agent, task):
    """From the request that changes a status to the event at a watching client."""

    def change(status):
        agent.post(f"/api/app-tasks/{task['id']}/status", {"status": status})
        next(events)

    with watching(company.owner, task["id"]) as events:
        next(events)
        return [timed(lambda status=status: change(status)) for status in ["blocked", "in_review"] * 10]


def _idle_queries(server, task):
    """Scans of the table that every read of a watch touches, and that no chore does."""
    request = (
        f"GET /api/apps/desk/watch?id={task['id']} HTTP/1.1\r\n"
        f"Host: optio\r\nAuthorization: Bearer {server.client.token}\r\n\r\n"
    )
    scans = "SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = 'task_links'"
    with ExitStack() as stack, psycopg.connect(server.database_url, autocommit=True) as db:
        for _ in range(WATCHES):
            watch = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            watch.sendall(request.encode())
            next(line for line in watch.makefile("rb") if line.startswith(b"data:"))
        time.sleep(12)  # an idle backend reports its statistics within ten seconds
        [before] = db.execute(scans).fetchone()
        time.sleep(IDLE_S)
        return db.execute(scans).fetchone()[0] - before
