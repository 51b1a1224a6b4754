"""A company with a table of tickets, and the app that answers them."""

import json
import shlex
import textwrap
from contextlib import contextmanager

from tests.support.server import Client

SOURCE = "<html><body>Desk</body></html>"
FIELDS = [{"name": name, "kind": "long_text"} for name in ("subject", "body", "reply_draft", "secret")]
DRAFT_REPLY = {
    "agent": "Bot",
    "title": "Answer {{row.subject}}",
    "instructions": "Put a {{input.tone}} answer in reply_draft.",
    "table": "tickets",
    "fields": ["subject", "body", "reply_draft"],
    "inputs": {"tone": {"type": "choice", "options": ["friendly", "formal"]}},
    "writes": ["reply_draft"],
}
CHAT = {"agent": "Bot", "title": "Chat", "instructions": "Say hello."}
STATUS = {"invalid": 400, "forbidden": 403, "not_found": 404, "conflict": 409, "disabled": 409, "limit": 413}


def manifest(tasks=None, **more):
    tasks = {"draft_reply": DRAFT_REPLY, "chat": CHAT} if tasks is None else tasks
    return {"name": "Desk", "slug": "desk", "tables": [{"name": "tickets"}], "tasks": tasks} | more


def refused(client, path, body, error, status=None):
    """A GET if there is no body. An error that ends in `…` stands for any that begins so."""
    code = error.partition(":")[0]
    answer = client.call("GET" if body is None else "POST", f"/api{path}", body, status or STATUS[code])
    assert answer.keys() == {"error", "code"}
    assert answer["code"] == code
    assert answer["error"].startswith(error[:-1]) if error.endswith("…") else answer["error"] == error


class Company:
    def __init__(self, owner):
        self.owner = owner
        owner.post("/api/tables", {"name": "tickets", "fields": FIELDS})
        rows = [{"subject": "Printer", "body": "It is on fire"}, {"subject": "Other"}]
        self.row, self.other_row = (
            row["id"] for row in owner.post("/api/tables/tickets/rows", {"rows": rows})
        )

    def _with_key(self, made):
        client = Client(self.owner.url, made["key"])
        client.id = made["id"]
        return client

    def person(self, role="operator", **fields):
        return self._with_key(
            self.owner.post("/api/members", {"name": role, "role": role} | fields, 200)["member"]
        )

    def agent(self, command="sleep 600", **fields):
        body = {"name": "Bot", "agentType": "command", "command": command, "level": "write"} | fields
        return self._with_key(self.owner.post("/api/agents", body)["agent"])

    def change(self, agent, **fields):
        return self.owner.patch(f"/api/agents/{agent.id}", fields)["agent"]

    def group(self, **fields):
        return self.owner.post("/api/groups", {"name": "group"} | fields)["group"]["id"]

    def save(self, tasks=None, slug="desk", **more):
        is_new = slug not in [app["slug"] for app in self.owner.get("/api/apps")]
        body = {"manifest": manifest(tasks, slug=slug, **more), "source": SOURCE}
        return self.owner.post("/api/apps" if is_new else f"/api/apps/{slug}", body)

    def publish(self, tasks=None, slug="desk", **more):
        self.save(tasks, slug, **more)
        return self.owner.post(f"/api/apps/{slug}/publish", {"tasksConfirmed": True})

    def audit(self, operation):
        return self.owner.get("/api/audit", operation=operation)["rows"]

    def ticket(self, row=None):
        return self.owner.get(f"/api/tables/tickets/rows/{row or self.row}")

    def start(self, person=None, template="draft_reply", slug="desk", **options):
        """Returns the task."""
        return (person or self.owner).post(f"/api/apps/{slug}/tasks", self.asking(template), 200, **options)

    def asking(self, template="draft_reply"):
        about = {"rowId": self.row, "inputs": {"tone": "formal"}} if template == "draft_reply" else {}
        return {"template": template} | about

    def read(self, task):
        return self.owner.get(f"/api/apps/desk/tasks/{task['id']}")

    def once(self, task, status):
        """The task, as soon as it has the status."""
        with watching(self.owner, task["id"]) as events:
            for seen in events:
                if seen["status"] == status:
                    return seen
                if seen["status"] == "blocked":
                    break
        raise AssertionError((self.owner.task(task["id"])["errorMessage"], self.owner.logs(task["id"])))


@contextmanager
def watching(client, *ids):
    with client.http.stream("GET", "/api/apps/desk/watch", params={"id": ids}, timeout=15) as reply:
        assert reply.status_code == 200
        yield (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))


def script(body):
    """A `command` agent in Python, with `prompt`, and `tool(name, **arguments)`, which prints its answer."""
    return "python3 -c " + shlex.quote(_PRELUDE + textwrap.dedent(body))


_PRELUDE = """
import json, os, sys, time, urllib.request
prompt = sys.stdin.read()
def tool(tool_name, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": tool_name, "arguments": arguments}}
    headers = {"Authorization": "Bearer " + os.environ["OPTIO_MCP_TOKEN"], "Content-Type": "application/json",
               "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(os.environ["OPTIO_MCP_URL"], json.dumps(call).encode(), headers)
    said = json.load(urllib.request.urlopen(request))["result"]["content"][0]["text"]
    print(said[:300], flush=True)
    return said
"""
