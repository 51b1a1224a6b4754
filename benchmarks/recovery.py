"""How soon logs flow again after a worker is lost, and how soon a cancelled agent is gone."""

import signal
import time
from contextlib import ExitStack
from uuid import uuid4

import psycopg

from benchmarks.workloads import CLOCK, median_ms
from tests.support.server import Server, processes_with, remove_sandboxes, running
from tests.support.waiting import until

TICKING = f"for _ in $(seq 1500); do {CLOCK}; sleep 0.05; done"


def recovery(folder, settings):
    with running(folder / "servers", **settings) as servers, ExitStack() as stack:
        stack.callback(remove_sandboxes, folder / "data")
        with psycopg.connect(servers.database_url, autocommit=True) as database:
            database.execute("CREATE DATABASE split")
        own = settings | {
            "OPTIO_DATABASE_URL": servers.database_url.removesuffix("postgres") + "split",
            "OPTIO_TEMPORAL_ADDRESS": servers.temporal_address,
        }
        api, following, other = (
            stack.enter_context(Server(folder, part, **own)) for part in ("api", "worker", "worker")
        )
        other.stop()
        run = api.client.run(api.client.define(TICKING))
        killed = []
        for _ in range(3):
            _await_line_after(api.client, run, time.time())
            other.start()
            following.stop(signal.SIGKILL)
            killed.append(_await_line_after(api.client, run, time.time()))
            following, other = other, following
        stack.close()

        optio, restarted = servers.client, []
        run = optio.run(optio.define(TICKING))
        for _ in range(3):
            _await_line_after(optio, run, time.time())
            servers.stop()
            servers.start()
            restarted.append(_await_line_after(optio, run, time.time()))
        return {
            "logs_after_a_killed_worker_ms": median_ms(killed),
            "logs_after_a_restart_ms": median_ms(restarted),
            "cancel_of_a_deaf_agent_ms": _cancel_ms(optio),
        }


def _await_line_after(optio, run, moment):
    until(lambda: (lines := optio.logs(run)) and float(lines[-1]) > moment)
    return time.time() - moment


def _cancel_ms(optio):
    run = optio.run(optio.define(f"trap '' TERM; echo up; sleep 60 # {(marker := uuid4().hex)}"))
    optio.wait_for_log(run, "up")
    asked = time.time()
    optio.post(f"/api/tasks/{run}/cancel")
    until(lambda: not processes_with(marker))
    return median_ms([time.time() - asked])
