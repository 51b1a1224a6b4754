"""The pull request loop, on the fake GitHub."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import psutil
import psycopg
from psycopg.types.json import Jsonb

from benchmarks.scale import cpu_seconds
from benchmarks.workloads import CLOCK, median_ms
from tests.support.hosts import fake_github
from tests.support.server import Server, remove_sandboxes
from tests.support.waiting import until

ROUNDS = 7
PULLS_PER_REPO = 25
FULL_SLOWDOWN_S = 2400
"""With default settings, looks at a quiet pull request are at their rarest after this long."""
WATCHED_S = 600
"""The gap between looks by then. A shorter watch would miss some."""

_COPY = "INSERT INTO runs SELECT (jsonb_populate_record(runs, %s)).* FROM runs WHERE id = %s"


@contextmanager
def _hooked(folder, settings):
    server = Server(folder, **settings)
    server.env["OPTIO_PUBLIC_URL"] = server.url
    try:
        with fake_github(folder / "github") as github, server:
            github.server.page_cap = 100
            yield server, github
    finally:
        remove_sandboxes(server.data)


def pull_loop(folder, settings):
    """From a webhook being sent. `own_ms` leaves out the time that the host spent answering."""
    quiet = {"OPTIO_CHECKS_SETTLE_MS": "1", "OPTIO_PR_WATCH_INTERVAL": "36000000"}  # only webhooks wake it
    times = {"resume": [], "resume_own": [], "merge": [], "merge_own": []}
    with _hooked(folder, settings | quiet) as (server, github):
        optio, calls = server.client, github.server.requests
        repo = optio.add_repo(github, autoMerge=True, autoResume=True)
        repo.state.head_lag = 0
        optio.post(f"/api/repos/{repo.id}/webhook")

        def report(task, outcome):
            time.sleep(1.5)
            head = repo.head(task["branch"])
            sent = time.time()
            repo.set_check(head, "tests", outcome, says="assert 1 == 2")
            time.sleep(2)  # so that polling does not compete with what is measured
            return sent

        def note(name, sent, done):
            times[name].append(done - sent)
            hosts = _busy([each for each in calls if sent <= each.began < done])
            times[f"{name}_own"].append(done - sent - hosts)

        for number in range(1, ROUNDS + 1):
            task = optio.wait_for(optio.submit(repo, f"{CLOCK} | tee file{number}"), "pr_opened")
            sent = report(task, "failure")
            note("resume", sent, float(until(lambda task=task: optio.logs(task["id"])[1:])[0]))
            optio.wait_for(task["id"], "pr_opened")
            sent = report(task, "success")
            optio.wait_for(task["id"], "completed")
            note("merge", sent, next(each.began for each in calls if each.path.endswith(f"/{number}/merge")))
    return {f"webhook_to_{name}_ms": median_ms(seconds) for name, seconds in times.items()}


def _busy(calls):
    """Calls that overlap count once."""
    total = reached = 0
    for call in calls:
        total += max(0, call.ended - max(call.began, reached))
        reached = max(reached, call.ended)
    return total


def idle_pulls(folder, settings, count=1000):
    """Green pull requests that wait for a review, with no webhooks. One is real, and the rest are copies."""
    with _hooked(folder, settings) as (server, github):
        optio = server.client
        repos = [optio.add_repo(github) for _ in range(0, count, PULLS_PER_REPO)]
        first = optio.wait_for(optio.submit(repos[0], "touch new"), "pr_opened")["id"]
        empty_mb, own_empty_mb = _megabytes(_parts(server)), _megabytes(_parts(server)[:1])
        for repo in repos:
            optio.set_secret("GITHUB_TOKEN", github.new_token(), scope=repo.url)  # each has its own quota
            _copy_pulls(server, first, repo)
        optio.post(f"/api/tasks/{first}/cancel")
        until(lambda: time.sleep(5) or _all_green(optio), "every check to be seen", timeout=1200)
        time.sleep(30)  # each is looked at once more, since GitHub first says that it is still checking

        parts, calls = _parts(server), github.server.requests
        first, cpu_before, own_before = len(calls), cpu_seconds(parts), cpu_seconds(parts[:1])
        time.sleep(WATCHED_S)
        cpu, made = cpu_seconds(parts) - cpu_before, calls[first:]
        per_hour = 3600 / WATCHED_S / count
        return {
            "idle_pulls_requests_per_hour": round(len(made) * per_hour, 1),
            "idle_pulls_counted_per_hour": round(sum(each.status != 304 for each in made) * per_hour, 1),
            "idle_pulls_percent_of_a_core": round(100 * cpu / WATCHED_S, 1),
            "idle_pulls_added_mb": _megabytes(parts) - empty_mb,
            "idle_pulls_own_percent_of_a_core": round(
                100 * (cpu_seconds(parts[:1]) - own_before) / WATCHED_S, 1
            ),
            "idle_pulls_own_added_mb": _megabytes(parts[:1]) - own_empty_mb,
        }


def _copy_pulls(server, original, repo):
    """As if nothing had happened to them for a while, which saves waiting for that."""
    head = repo.commit("work", {"new": ""})
    repo.set_check(head, "tests", "success")
    since = (datetime.now(UTC) - timedelta(seconds=FULL_SLOWDOWN_S)).isoformat()
    picture = repr((["tests=passed"], False))
    memory = {"headSha": head, "headSince": since, "picture": picture, "pictureSince": since}
    with psycopg.connect(server.database_url) as database:
        for _ in range(PULLS_PER_REPO):
            repo.state.git.move(branch := f"optio/task-{(task_id := uuid4())}", head)
            own = {"id": str(task_id), "repo_url": repo.url, "branch": branch, "pr_memory": memory}
            own |= {"pr_number": repo.open_pull(branch, "Work"), "pr_checks_status": None}
            database.execute(_COPY, [Jsonb(own), original])
            database.execute("INSERT INTO outbox (record_id, attempt) VALUES (%s, 1)", [task_id])


def _all_green(optio):
    tasks = optio.get("/api/tasks", state="pr_opened", limit=1000)["tasks"]
    return all(task["prChecksStatus"] == "passing" for task in tasks)


def _parts(server):
    """Optio, Temporal and PostgreSQL. Sandboxes are left out, since idle ones are removed."""
    optio = psutil.Process(server.process.pid)
    return [
        optio,
        *(each for each in optio.children(recursive=True) if each.name() in ("temporal", "postgres")),
    ]


def _megabytes(processes):
    return round(sum(each.memory_full_info().pss for each in processes) / 1e6)
