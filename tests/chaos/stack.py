"""Two APIs and two workers, their servers, and the ways to hurt them."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tests.support.server import Server, remove_sandboxes
from tests.support.waiting import is_listening, until

LIMIT = 8
"""Of agents at once, for each kind of task."""
FREEZE_S = 7  # past a worker's heartbeat timeout


class Stack:
    def __init__(self, servers, database_url, temporal_address, apis, workers):
        self._servers, self.database_url, self.temporal_address = servers, database_url, temporal_address
        self.apis, self.workers = apis, workers

    def server(self, name):
        """Once it is up."""
        port = int(
            self.temporal_address.split(":")[1]
            if name == "temporal"
            else self.database_url.split(":")[3].split("/")[0]
        )
        until(lambda: is_listening(port), name, 120)
        return until(lambda: [each for each in self._servers.children() if each.name() == name], name)[0]

    def revive(self):
        self.server("postgres"), self.server("temporal")
        for part in (*self.apis, *self.workers):
            until(lambda part=part: part.process.poll() is None or _starts(part), part.command, 120)


def _starts(part):
    """One that starts before its servers are ready ends with a message, and its supervisor tries again."""
    with suppress(AssertionError):
        part.start()
        return True


@contextmanager
def stack(folder, *, sabotaged, **settings):
    with ExitStack() as cleanup:
        command = [sys.executable, "-m", "tests.chaos.servers", folder]
        servers = cleanup.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        cleanup.callback(servers.terminate)
        cleanup.callback(remove_sandboxes, folder / "data")
        database_url, temporal_address = servers.stdout.readline().split()
        settings |= {
            "OPTIO_DATABASE_URL": database_url,
            "OPTIO_TEMPORAL_ADDRESS": temporal_address,
            "OPTIO_MAX_CONCURRENT": str(LIMIT),
            "OPTIO_MAX_WORKFLOW_CONCURRENT": str(LIMIT),
            "OPTIO_RETRY_DELAY_MS": "1000",
            "OPTIO_PR_WATCH_INTERVAL": "3000",
            "OPTIO_CHECKS_GRACE_MS": "",
            "OPTIO_HEALTH_CHECK_INTERVAL": "5000",
        }
        parts = [Server(folder, name, **settings) for name in ("api", "api", "worker", "worker")]
        for part in parts:
            if sabotaged and part.command == "worker":
                part.argv = [sys.executable, "-m", "tests.chaos.sabotage"]
            part.start()
            cleanup.callback(lambda part=part: part.process.kill())
        yield Stack(psutil.Process(servers.pid), database_url, temporal_address, parts[:2], parts[2:])


class Faults:
    """Each `inflict` does one harm, and returns once every process is back."""

    def __init__(self, stack, witness, host, chance):
        self._stack, self._witness, self._host, self._chance = stack, witness, host.server, chance
        self.inflicted, self.killed_sandboxes = [], {}
        self._deck = []

    def inflict(self):
        if not self._deck:  # dealt like cards, so that a short run meets different ones
            self._deck = [
                name for name in dir(self) if name.startswith(("kill_", "stop_", "freeze_", "host_"))
            ]
            self._chance.shuffle(self._deck)
        self.inflicted.append(name := self._deck.pop())
        print(f"{time.strftime('%H:%M:%S')} {name}", flush=True)
        getattr(self, name)()
        self._stack.revive()

    def kill_api(self):
        self._chance.choice(self._stack.apis).stop(signal.SIGKILL)

    def kill_worker(self):
        self._chance.choice(self._stack.workers).stop(signal.SIGKILL)

    def stop_worker(self):
        self._chance.choice(self._stack.workers).stop()

    def freeze_worker(self):
        worker = self._chance.choice(self._stack.workers).process
        worker.send_signal(signal.SIGSTOP)
        time.sleep(FREEZE_S)
        worker.send_signal(signal.SIGCONT)

    def kill_temporal(self):
        _kill(self._stack.server("temporal"))

    def kill_postgres(self):
        _kill(self._stack.server("postgres"))

    def kill_sandbox(self):
        if at_work := [each.sandbox for each in self._witness.at_work if each.sandbox]:
            self.killed_sandboxes.setdefault(sandbox := self._chance.choice(at_work), time.time())
            with suppress(psutil.NoSuchProcess):
                sandbox.kill()

    def kill_everything(self):
        for part in (*self._stack.apis, *self._stack.workers):
            part.stop(signal.SIGKILL)
        self.kill_postgres(), self.kill_temporal(), self.kill_sandbox()

    def host_fails(self):
        for method in ("GET", "POST", "PUT"):
            self._host.fail(
                method, "", self._chance.choice([500, 502, 503]), times=self._chance.randint(1, 6)
            )

    def host_hangs(self):
        def hang():
            with self._host.lock:
                time.sleep(FREEZE_S)

        threading.Thread(target=hang).start()

    def host_limits_the_rate(self):
        self._host.fail(
            "GET", "/api/", 403, "You have exceeded a secondary rate limit.", headers={"Retry-After": "3"}
        )

    def host_loses_answers(self):
        for method, path in (
            ("POST", "/pulls$"),
            ("PUT", "/merge$"),
            ("POST", "receive-pack$"),
            ("POST", "/reviews$"),
        ):
            self._host.lose_answer(method, path)


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        for each in (family := [process, *process.children(recursive=True)]):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        until(lambda: not family[0].is_running())
