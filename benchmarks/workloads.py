"""What `race.py` leaves out. Each workload takes a folder and the server's settings, and returns figures."""

import statistics
import subprocess
import time
from contextlib import ExitStack
from datetime import datetime

import psutil

from tests.support.hosts import real_gitea
from tests.support.server import OPTIO, Server, running
from tests.support.waiting import until

CLOCK = "date +%s.%N"


def median_ms(seconds):
    return round(statistics.median(seconds) * 1000, 1)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def unix_time(instant):
    return datetime.fromisoformat(instant).timestamp()


def megabytes(*servers):
    return round(sum(psutil.Process(server.process.pid).memory_info().rss for server in servers) / 1e6)


def start(folder, settings):
    """From the command to a healthy API, on a data folder that exists; and memory when idle."""
    starts = []
    with running(folder, **settings) as server:
        for _ in range(5):
            server.stop()
            starts.append(timed(lambda: (server.start(), server.client.get("/api/health"))))
        time.sleep(2)
        figures = {"up_ready_ms": median_ms(starts), "up_idle_mb": megabytes(server)}
        own = {"OPTIO_DATABASE_URL": server.database_url, "OPTIO_TEMPORAL_ADDRESS": server.temporal_address}
        with ExitStack() as stack:
            parts = [stack.enter_context(Server(folder, part, **own)) for part in ("api", "worker")]
            time.sleep(2)
            api, worker = (psutil.Process(part.process.pid).memory_full_info() for part in parts)
            figures["api_and_worker_idle_shared_once_mb"] = round((api.uss + worker.rss) / 1e6)
            return figures | {"api_and_worker_idle_mb": megabytes(*parts)}


def cli(folder, settings):
    """Whole commands. The log has 20,000 lines."""
    with running(folder, **settings) as server:
        optio = server.client
        quick, run = optio.define("true"), optio.run(optio.define("seq 20000"))
        optio.wait_for(run, "completed")
        commands = {"ls": [], "show": [run], "logs": [run], "run": [quick], "costs": [], "export": []}

        def once(name):
            argv = [OPTIO, name, *commands[name]]
            return timed(lambda: subprocess.run(argv, env=server.env, capture_output=True, check=True))

        return {f"cli_{name}_ms": median_ms([once(name) for _ in range(7)]) for name in commands}


def repo(folder, settings):
    """On Gitea: request to agent running on a repo already cloned, and the agent's exit to `pr_opened`."""
    figures = {}
    with real_gitea(folder / "gitea") as gitea, running(folder, **settings) as server:
        optio = server.client
        for label, count in (("small", 10), ("2000_files", 2000)):
            added = optio.add_repo(
                gitea, {f"dir{n % 50}/file{n}.txt": f"line {n}\n" * 100 for n in range(count)}
            )
            starts, deliveries = [], []
            for _ in range(8):
                time.sleep(1)
                asked = time.time()
                task_id = optio.submit(added, f"{CLOCK}; sleep 0.5; touch new; {CLOCK}")
                time.sleep(2)  # so that polling does not compete with what is measured
                optio.wait_for(task_id, "pr_opened")
                began, ended = map(float, optio.logs(task_id))
                starts.append(began - asked)
                deliveries.append(unix_time(optio.events(task_id)[-1]["createdAt"]) - ended)
                optio.post(f"/api/tasks/{task_id}/cancel")
            figures[f"repo_{label}_start_ms"] = median_ms(starts[1:])
            figures[f"repo_{label}_exit_to_pr_ms"] = median_ms(deliveries[1:])
    return figures


def triggers(folder, settings):
    """A webhook's answer, and a schedule's time to its agent running."""
    with running(folder, **settings) as server:
        optio, answers = server.client, []
        job = optio.define(CLOCK, prompt="{{message}}")
        trigger = optio.post(f"/api/tasks/{job}/triggers", {"type": "webhook"})["trigger"]
        for _ in range(30):
            answers.append(
                timed(lambda: optio.post(f"/api/hooks/{trigger['config']['path']}", {"message": "hi"}))
            )
            time.sleep(0.3)
        job = optio.define(CLOCK, warmPoolSize=1)
        optio.post(
            f"/api/tasks/{job}/triggers", {"type": "schedule", "config": {"cronExpression": "*/2 * * * * *"}}
        )
        time.sleep(20)
        runs = until(lambda: optio.get(f"/api/tasks/{job}/runs", state="completed")["runs"])
        late = [float(run["resultSummary"]) - unix_time(run["params"]["scheduledAt"]) for run in runs]
    return {"webhook_answer_ms": median_ms(answers), "schedule_late_ms": median_ms(late)}
