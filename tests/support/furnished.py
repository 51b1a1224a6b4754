"""A workspace with one of everything, and a request for each route that its owner could send."""

import json
import re
from types import SimpleNamespace
from uuid import uuid4

from fastapi.routing import iter_route_contexts
from starlette.routing import Mount

from optio.api.app import create_api
from optio.settings import Settings
from optio.web import add_pages
from tests.apps.support import SOURCE, Company, manifest


def routes():
    """As `METHOD /path/{name}`. A socket's method is `WS`."""
    app = add_pages(create_api(SimpleNamespace(settings=Settings())))
    return [
        f"{method} {re.sub(r':[a-z]+}', '}', route.path)}"
        for route in iter_route_contexts(app.routes)
        if not isinstance(route.original_route, Mount)
        for method in route.methods or ["WS"]
        if method != "HEAD"
    ]


class Furnished:
    """`mark` is in the text of what it holds. The app task runs `command`, and the other runs end at once."""

    def __init__(self, owner, github, command="true"):
        self.owner, self.company = owner, Company(owner)
        self.mark = mark = uuid4().hex
        self.repo = repo = owner.add_repo(github)
        repo.commit("side", {"a": "b"})
        self.pull_url = f"{repo.url}/pull/{repo.open_pull('side', mark)}"
        self.issue = repo.open_issue(mark)
        owner.post("/api/tables/tickets/rows/update", {"ids": [self.company.row], "patch": {"body": mark}})
        self.agent = self.company.agent(command, instructions=mark)
        self.company.publish(name=mark)
        self.app_task = self.company.start()["id"]
        self.task, self.other_task = (owner.submit(repo, "true", prompt=mark) for _ in range(2))
        owner.post(f"/api/tasks/{self.task}/dependencies", {"dependsOnIds": [self.other_task]})
        self.work = {"prompt": "Do it", "agentType": "command", "command": "true"}
        self.config = {"title": "Do it", "repoUrl": repo.url} | self.work
        self.job, self.other_job = (owner.define("true", prompt=mark) for _ in range(2))
        self.blueprint = owner.define(**self.config, type="repo-blueprint", name=mark)
        self.run = owner.run(self.job)
        self.triggers = {
            task: self._made(f"tasks/{task}/triggers", "trigger", type="webhook", name=mark)
            for task in (self.job, self.other_job, self.blueprint)
        }
        self.comments = {
            task: self._made(f"tasks/{task}/comments", "comment", content=mark)
            for task in (self.task, self.app_task)
        }
        owner.set_secret("SOME_SECRET", mark)
        self.notification = {"name": "x", "url": f"{github.url}/nothing", "events": ["task.merged"]}
        self.ids = {
            "repo_id": repo.id,
            "run_id": self.run,
            "other_id": self.other_task,
            "definition_id": self.job,
            "template_id": self._made("prompt-templates/named", "template", name=mark, template=mark),
            "key_id": owner.post("/api/auth/api-keys", {"name": "spare"})["tokenId"],
            "user_id": self.company.person(name=mark).id,
            "group_id": self.company.group(name=mark),
            "agent_id": self.company.agent("true", name=mark).id,
            "webhook_id": self._made("notifications", "webhook", **self.notification | {"name": mark}),
            "row_id": self.company.row,
            "slug": "desk",
            "number": 1,
            "table": "tickets",
            "name": "SOME_SECRET",
            "method": "query",
            "action": "cancel",
            "platform": "github",
            "path": "no-such-hook",
        }

    def _made(self, path, what, /, **body):
        return self.owner.post(f"/api/{path}", body)[what]["id"]

    def path_ids(self, route):
        task = next(
            task
            for pattern, task in [
                ("/api/jobs", self.job),
                ("/api/task-configs", self.blueprint),
                ("/workflow-runs", self.run),
                ("/apps?[/-]|/thread", self.app_task),
                ("/runs", self.job),
                (r"/triggers|/clone|(PATCH|DELETE) /api/tasks/{task_id}$", self.other_job),
                ("", self.task),
            ]
            if re.search(pattern, route)
        )
        own = {"task_id": task, "trigger_id": self.triggers.get(task), "comment_id": self.comments.get(task)}
        own["which"] = self.ids["agent_id" if "/agents" in route else "group_id"]
        return {name: (self.ids | own)[name] for name in re.findall(r"{(\w+)}", route)}

    def query(self, route):
        return {
            "GET /api/apps/{slug}/watch": {"id": self.app_task},
            "GET /api/pull-requests/status": {"prUrl": self.pull_url},
            "GET /tasks/pulls/status": {"prUrl": self.pull_url},
        }.get(route, {})

    def body(self, route):
        """A new one each time, whose names are not yet taken."""
        method, path = route.split()
        name, row = f"n{uuid4().hex}", self.company.row
        where = {"where": {"field": "subject", "op": "eq", "value": "x"}}
        bodies = {
            "/reorder": {"taskIds": [self.task]},
            "/api/tasks": {"repoUrl": self.repo.url} | self.work,
            "/api/jobs": {"name": name} | self.work,
            "/api/task-configs": self.config | {"name": name},
            "/triggers": {"type": "schedule", "config": {"cronExpression": "0 0 29 2 *"}},
            "/api/prompt-templates": {"template": "{{TASK_FILE}}"},
            "/named": {"name": name, "template": "x"},
            "/app-tasks/{task_id}/comments": {"body": "x"},
            "/comments|/{comment_id}|/messages?": {"content": "x"},
            "/api/repos": {"repoUrl": f"{self.repo.url}-{name}"},
            "/secrets": {"name": name.upper(), "value": "made-up"},
            "/subtasks": {"title": "x", "autoQueue": False} | self.work,
            "/dependencies": {"dependsOnIds": [self.other_task]},
            "/previews/prompt": {"prompt": "{{x}}", "params": {"x": 1}},
            "/previews/schedule": {"cronExpression": "0 0 * * *"},
            "/budgets": {"monthlyUsd": "100"},
            "/workspaces|/members|/groups": {"name": name},
            "/apply": {"tasks": [{"name": name, "triggers": [{"type": "webhook"}]} | self.work]},
            "/api/apps": {"manifest": manifest(slug=name), "source": SOURCE},
            "/api/apps/{slug}": {"manifest": manifest(), "source": SOURCE},
            "/publish": {"tasksConfirmed": True},
            "/rollback": {"version": 1, "tasksConfirmed": True},
            "/tables": {"name": name, "fields": [{"name": "a", "kind": "text"}]},
            "/import": {"csv": "subject,body\na,b"},
            "/fields": {"field": {"name": name, "kind": "text"}},
            "/rows": {"rows": [{"subject": "x"}]},
            "/query": where | {"orderBy": [{"field": "body"}], "limit": 5, "offset": 0, "fields": ["body"]},
            "/count|/rows/delete": where,
            "/update": {"ids": [row], "patch": {"body": "x"}},
            "/{method}": {"table": "tickets"},
            "/agents": {"name": name, "agentType": "command", "command": "true"},
            "/company": {"defaultAgentLevel": "read"},
            "/{slug}/tasks": self.company.asking(),
            "/status": {"status": "done"},
            "/assign": {"repoId": self.repo.id, "issueNumber": self.issue, "agentType": "command"},
            "/merge": {"prUrl": self.pull_url, "mergeMethod": "squash"},
            "/notifications": self.notification,
            "/sign-in": {"token": "wrong"},
        }
        found = (body for ending, body in bodies.items() if re.search(f"({ending})$", path))
        return json.loads(json.dumps(next(found, {}))) if method in ("POST", "PUT", "PATCH") else None
