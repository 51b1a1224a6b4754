"""Ten times the size, a second worker, and nothing to do."""

import asyncio
import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import aiohttp
import psutil
import psycopg

from benchmarks.workloads import CLOCK, median_ms, megabytes, timed
from tests.support.hosts import real_gitea
from tests.support.server import TOKEN, Server, running
from tests.support.waiting import until
from tests.web import history

_QUEUE = """
    INSERT INTO runs
    SELECT (jsonb_populate_record(runs, jsonb_build_object('id', gen_random_uuid()))).*
    FROM runs, generate_series(1, %s) WHERE id = %s
"""


def sql(server, statement, *values):
    with psycopg.connect(server.database_url, autocommit=True) as database:
        cursor = database.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def start_ms(optio, job):
    def once():
        asked, run = time.time(), optio.run(job)
        time.sleep(0.3)
        return float(optio.wait_for(run, "completed")["resultSummary"]) - asked

    return median_ms([once() for _ in range(9)])


def size(folder, settings):
    """The same requests on an empty install, then with a long history, then with a long queue too."""
    with running(folder, **settings, OPTIO_RECONCILE_RESYNC_INTERVAL="20000") as server:
        optio = server.client
        job, old, busy = (
            optio.define(CLOCK),
            optio.define("true"),
            optio.define("sleep 3600", maxConcurrent=1),
        )
        task = optio.wait_for(optio.run(old), "completed")["id"]
        paths = {
            "list": "/api/tasks?type=run",
            "runs": f"/api/tasks/{old}/runs",
            "search": "/api/tasks/search?q=coupon",
            "search_in_vain": "/api/tasks/search?q=nowhere",
            "stats": "/api/tasks/stats",
            "definition": f"/api/tasks/{old}",
            "log_page": f"/api/tasks/{task}/logs?after=5000000&limit=200",
            "page": "/tasks",
        }

        def measure(stage):
            sql(server, "VACUUM ANALYZE")  # as autovacuum would have
            until(lambda: sql(server, "SELECT count(*) FROM tallies")[0][0] < 100, timeout=300)
            sql(server, "VACUUM ANALYZE tallies")
            figures = {"start_ms": start_ms(optio, job)}
            for name, path in paths.items():
                figures[f"{name}_ms"] = median_ms(
                    [timed(lambda at=path: optio.http.get(at).raise_for_status()) for _ in range(15)]
                )
            return {f"{stage}_{name}": value for name, value in (figures | {"mb": megabytes(server)}).items()}

        figures = measure("empty")
        history.add_tasks(server, optio, 500_000, repos=["https://git.invalid/acme/shop"], days=365)
        history.add_tasks(server, optio, 500_000, definition=old, days=365)
        history.add_log(server, task, 10_000_000)
        figures |= measure("history")
        optio.wait_for(optio.run(busy), "running")
        for stage, more in ("10k_queued", 9_999), ("100k_queued", 89_999):
            sql(server, _QUEUE, more, optio.run(busy))
            figures |= measure(stage)
        return figures


def schedules(folder, settings):
    """A thousand schedules: making them, what they cost at rest, and all falling due in one second."""
    with running(folder, **settings) as server:
        optio, began = server.client, time.time()
        due = datetime.fromtimestamp(round(began) + 90, UTC)
        config = {"cronExpression": f"{due:%S %M %H %d} * *", "overlap": "allow"}
        for job in (optio.define("true") for _ in range(20)):
            for _ in range(50):
                optio.post(f"/api/tasks/{job}/triggers", {"type": "schedule", "config": config})
        until(lambda: not sql(server, "SELECT 1 FROM outbox LIMIT 1"), timeout=600)
        figures = {"1000_schedules_made_s": round(time.time() - began, 1)}
        time.sleep(15)
        figures["1000_schedules_idle_percent"] = cpu_percent(server, 30)
        assert datetime.now(UTC) < due
        ended = "SELECT max(created_at), max(completed_at) FROM runs HAVING count(completed_at) = 1000"
        [(queued, completed)] = until(lambda: time.sleep(1) or sql(server, ended), timeout=600)
        return figures | {
            "1000_schedules_all_queued_s": round((queued - due).total_seconds(), 1),
            "1000_schedules_all_completed_s": round((completed - due).total_seconds(), 1),
        }


def sockets(folder, settings):
    """A thousand clients follow one agent: the time for a line to reach each."""

    async def follow(http, run):
        async with http.ws_connect(f"/ws/logs/{run}") as socket:
            delays = []
            async for frame in socket:
                if (news := json.loads(frame.data))["type"] == "task:log":
                    delays.append(time.time() - float(news["content"]))
                elif news.get("toState") == "completed":
                    break
            return delays

    async def crowd(server, run):
        headers, connector = {"Authorization": f"Bearer {TOKEN}"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(server.url, headers=headers, connector=connector) as http:
            return await asyncio.gather(*(follow(http, run) for _ in range(1000)))

    with running(folder, **settings) as server:
        run = server.client.run(
            server.client.define(f"sleep 12; for _ in $(seq 10); do {CLOCK}; sleep 1; done")
        )
        delays = [delay for client in asyncio.run(crowd(server, run)) for delay in client]
        assert len(delays) == 10_000
        return {"1000_sockets_line_ms": median_ms(delays), "1000_sockets_mb": megabytes(server)}


def big_repo(folder, settings):
    """50,000 files, on Gitea: request to agent running, at first and once it is cloned."""
    with real_gitea(folder / "gitea") as gitea, running(folder, **settings) as server:
        optio, starts = server.client, []
        repo = optio.add_repo(gitea, {f"dir{n % 500}/file{n}.txt": f"line {n}\n" * 20 for n in range(50_000)})
        for _ in range(4):
            asked, task = time.time(), optio.submit(repo, f"{CLOCK}; touch new")
            optio.wait_for(task, "pr_opened", timeout=300)
            starts.append(float(optio.logs(task)[0]) - asked)
        return {
            "50000_files_first_start_ms": median_ms(starts[:1]),
            "50000_files_start_ms": median_ms(starts[1:]),
        }


def two_workers(folder, settings):
    """200 runs through a limit of 20: each worker's share, and the most that ever ran at once."""
    settings = settings | {"OPTIO_MAX_WORKFLOW_CONCURRENT": "20"}
    with running(folder, **settings) as server, ExitStack() as stack:
        shared = {
            "OPTIO_DATABASE_URL": server.database_url,
            "OPTIO_TEMPORAL_ADDRESS": server.temporal_address,
        }
        second = stack.enter_context(Server(folder, "worker", **settings | shared))
        optio, before = (
            server.client,
            [cpu_seconds([psutil.Process(each.process.pid)]) for each in (server, second)],
        )
        jobs = [
            optio.define(f"{CLOCK}; sleep 1; {CLOCK}", maxConcurrent=10, maxAgentsPerPod=10) for _ in range(4)
        ]
        runs = [optio.run(job) for _ in range(50) for job in jobs]
        until(lambda: not sql(server, "SELECT 1 FROM runs WHERE completed_at IS NULL LIMIT 1"), timeout=300)
        first_s, second_s = (
            cpu_seconds([psutil.Process(each.process.pid)]) - was
            for each, was in zip((server, second), before, strict=True)
        )
        spans = [list(map(float, optio.logs(run))) for run in runs]
        return {
            "two_workers_most_at_once": max(
                sum(start <= at < end for start, end in spans) for at, _ in spans
            ),
            "two_workers_second_cpu_percent": round(100 * second_s / (first_s + second_s)),
        }


def idle(folder, settings):
    with running(folder, **settings) as server:
        server.client.wait_for(server.client.run(server.client.define("true")), "completed")
        time.sleep(15)
        return {"idle_percent_of_a_core": cpu_percent(server, 300)}  # the rarest chores come that often


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def cpu_percent(server, seconds):
    """Of Optio, PostgreSQL and Temporal together."""
    own = psutil.Process(server.process.pid)
    before = cpu_seconds(everything := [own, *own.children(recursive=True)])
    time.sleep(seconds)
    return round(100 * (cpu_seconds(filter(psutil.Process.is_running, everything)) - before) / seconds, 1)
