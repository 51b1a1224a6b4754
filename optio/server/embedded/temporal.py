"""The embedded Temporal: its single-process server and web UI, on loopback, with SQLite on disk."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGTERM

from optio.programs import Programs
from optio.server.embedded.ports import LOOPBACK, choose_port
from optio.server.embedded.supervisor import supervising

OPTIONS = [
    f"--ip={LOOPBACK}",
    "--log-level=error",
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    # Without these two, each activity waits 100 ms.
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=2000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    '--dynamic-config-value=history.timerProcessorMaxTimeShift="20ms"',  # or a timer may be a second late
]


@dataclass(frozen=True)
class Temporal:
    address: str
    ui_url: str


@asynccontextmanager
async def run_temporal(programs: Programs, folder: Path) -> AsyncIterator[Temporal]:
    async with supervising("Temporal", await programs.conda("temporalio-cli=1.7"), folder) as supervisor:
        port, ui_port = choose_port(folder / "port"), choose_port(folder / "ui-port")
        # The file's name is relative because it becomes part of a URL, where a path's ? or # would break.
        places = [f"--port={port}", f"--ui-port={ui_port}", "--db-filename=temporal.db"]
        async with supervisor.serving(
            ["temporal", "server", "start-dev", *places, *OPTIONS], port=port, ready_text="UI:", stop=SIGTERM
        ):
            yield Temporal(f"{LOOPBACK}:{port}", f"http://{LOOPBACK}:{ui_port}")
