"""The users and the CI: what they ask for, and what they were told."""

import time
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

import httpx

from tests.support.server import ANTHROPIC_KEY
from tests.support.waiting import until

PER_LANE = 5
PER_SANDBOX = 3
TICK_S = 10
WEIGHTS = {"plain": 12, "red": 8, "shared": 4, "reviewed": 4, "once": 15, "again": 20, "hook": 15, "app": 15}


@dataclass
class Accepted:
    label: str
    id: str
    cancel_at: float | None = None
    cancel_sent: bool = False
    """A cancel whose answer was lost may have been in time, though its repeat was refused."""
    cancelled: bool = False


class Load:
    def __init__(self, stack, host, command, chance):
        self._clients, self._host, self._chance = [api.client for api in stack.apis], host, chance
        self.accepted, self.green, self._checks_due = [], set(), {}
        optio = self._clients[0]
        agent = {"command": command, "maxAgentsPerPod": PER_SANDBOX, "maxPodInstances": 2}
        optio.set_secret("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
        loop = agent | {
            "autoMerge": True,
            "autoResume": True,
            "maxAutoResumes": 100,
            "defaultAgentType": "command",
            "maxConcurrentTasks": PER_LANE,
        }
        reviewed = {"reviewEnabled": True, "reviewCommand": command}
        self.repos = {
            kind: optio.add_repo(host, {"shared": ""}, **loop | more)
            for kind, more in (("plain", {}), ("red", {}), ("shared", {}), ("reviewed", reviewed))
        }
        for kind in ("red", "reviewed"):  # the others are only polled
            optio.post(f"/api/repos/{self.repos[kind].id}/webhook")
        job = agent | {"maxConcurrent": PER_LANE, "prompt": "label={{label}}"}
        self.jobs = {
            "once": optio.define(**job),
            "again": optio.define(**job, repeatable=True),
            "hook": optio.define(**job, repeatable=True),
            "tick": optio.define(**job | {"prompt": "label=tick-{{scheduledAt}}"}, repeatable=True),
        }
        self._people = self._publish_app(optio, command)
        self._hook = self._trigger("hook", "webhook", {})["config"]["path"]
        self._schedule = self._trigger(
            "tick", "schedule", {"cronExpression": f"*/{TICK_S} * * * * *", "overlap": "allow"}
        )["id"]

    def _publish_app(self, optio, command):
        """Returns the keys of the people who use it."""
        optio.post(
            "/api/agents",
            {"name": "Bot", "agentType": "command", "command": command, "maxConcurrent": PER_LANE},
        )
        template = {
            "agent": "Bot",
            "title": "Go",
            "instructions": "label={{input.label}}",
            "inputs": {"label": {"type": "text"}},
        }
        manifest = {"name": "App", "slug": "app", "tables": [], "tasks": {"go": template}}
        optio.post("/api/apps", {"manifest": manifest, "source": "<html>"})
        optio.post("/api/apps/app/publish", {"tasksConfirmed": True})
        return [optio.new_member("member").headers for _ in range(10)]

    def _trigger(self, job, kind, config):
        return self._clients[0].post(
            f"/api/tasks/{self.jobs[job]}/triggers", {"type": kind, "config": config}
        )["trigger"]

    def ask(self, method, path, body=None, **headers):
        """Of either API, until one gives an answer that stands."""
        headers["Idempotency-Key"] = uuid4().hex

        def answer():
            try:
                reply = self._chance.choice(self._clients).http.request(
                    method, path, json=body, headers=headers
                )
            except httpx.TransportError:
                return None
            outage = 500 if path.startswith("/api/apps/") else 503  # the apps' API has no other word for one
            assert reply.status_code in (outage, *range(500)), f"{method} {path}: {reply.text}"
            return reply.status_code != outage and [reply]

        return until(answer, path, 300)[0]

    def submit(self):
        kind = self._chance.choices(list(WEIGHTS), WEIGHTS.values())[0]
        label = f"{kind}-{len(self.accepted)}"
        if kind in self.repos:
            reply = self.ask(
                "POST", "/api/tasks", {"repoUrl": self.repos[kind].url, "prompt": f"label={label}"}
            )
        elif kind == "app":
            asked, person = {"template": "go", "inputs": {"label": label}}, self._chance.choice(self._people)
            if (reply := self.ask("POST", "/api/apps/app/tasks", asked, **person)).status_code == 429:
                return
        elif kind == "hook":
            reply = self.ask("POST", f"/api/hooks/{self._hook}", {"label": label})
        else:
            reply = self.ask("POST", f"/api/tasks/{self.jobs[kind]}/runs", {"params": {"label": label}})
        answer = reply.raise_for_status().json()
        cancel_at = time.time() + self._chance.uniform(0, 4) if self._chance.random() < 0.1 else None
        if len(self.accepted) == 1:  # so that even a short run has a cancel that is in time
            cancel_at = time.time()
        self.accepted.append(
            Accepted(label, answer.get("runId") or answer.get("task", answer)["id"], cancel_at)
        )

    def cancel_those_due(self):
        for task in self.accepted:
            if task.cancel_at and task.cancel_at < time.time():
                task.cancelled = self.ask("POST", f"/api/tasks/{task.id}/cancel").is_success
                task.cancel_at, task.cancel_sent = None, True

    def stop_schedule(self):
        """Once it has had a quiet chance to fire, however short the run."""
        with suppress(AssertionError):
            until(
                lambda: self.ask("GET", f"/api/tasks/{self.jobs['tick']}/runs").json()["runs"], "a tick", 60
            )
        self.ask("DELETE", f"/api/tasks/{self.jobs['tick']}/triggers/{self._schedule}")

    def run_ci(self):
        self._host.server.quota_used.clear()
        for kind, repo in self.repos.items():
            for pull in repo.pulls():
                if pull.state == "open" and pull.head_sha not in self._checks_due:
                    self._checks_due[pull.head_sha] = time.time() + self._chance.uniform(0, 4)
                    repo.set_check(pull.head_sha, "tests", "pending")
                elif pull.state == "open" and self._checks_due[pull.head_sha] < time.time():
                    self._finish_check(repo, pull, needs_a_fix=kind == "red")

    def _finish_check(self, repo, pull, needs_a_fix):
        fix = repo.read(f"{pull.title.removeprefix('label=')}.fixed", pull.head_sha)
        if passes := fix is not None or not needs_a_fix:
            self.green.add(pull.head_sha)
        self._checks_due[pull.head_sha] = float("inf")
        repo.set_check(pull.head_sha, "tests", "success" if passes else "failure")
