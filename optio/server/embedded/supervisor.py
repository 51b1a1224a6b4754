"""Runs a server's programs in its folder, and keeps the server alive for as long as Optio is."""

import asyncio
import logging
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL, Signals

from optio.domain.errors import CannotStart
from optio.kit.locks import locked
from optio.server.embedded.ports import LOOPBACK

log = logging.getLogger(__name__)

Argv = Sequence[str | Path]

LAUNCHER = Path(__file__).with_name("launcher.py")
POLL_S = 0.01
START_TIMEOUT_S = 120  # room for a database to recover from a crash
STOP_TIMEOUT_S = 10
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.1, 10
_SHARED_ENV = {
    "TZ": "UTC",
    "GOGC": "50",  # by default, Temporal and Gitea take twice the memory that they use
}


@dataclass(frozen=True)
class Supervisor:
    name: str
    prefix: Path
    """The conda prefix that holds the programs."""
    folder: Path
    lock: int
    """Every process inherits this descriptor, so the folder stays locked until the last of them is gone."""

    @property
    def log_file(self) -> Path:
        return self.folder / "server.log"

    async def run(self, argv: Argv) -> str:
        """Run a set-up command to its end, and return what it printed."""
        process = await self._spawn(argv, SIGKILL, PIPE)
        try:
            output = (await process.communicate())[0].decode(errors="replace")
        finally:
            await _stop(process, SIGKILL)
        if process.returncode != 0:
            raise CannotStart(f"{self.name} could not be set up in {self.folder}:\n{_tail(output)}")
        return output

    @asynccontextmanager
    async def serving(self, argv: Argv, *, port: int, ready_text: str, stop: Signals) -> AsyncIterator[None]:
        """Enter once the server has printed `ready_text` and listens. It is restarted whenever it dies."""
        process = await self._spawn(argv, stop)

        async def keep_alive() -> None:
            nonlocal process
            pause = FIRST_PAUSE_S
            while True:
                started = time.monotonic()
                code = await process.wait()
                if time.monotonic() - started > LONGEST_PAUSE_S:
                    pause = FIRST_PAUSE_S
                log.warning("%s ended with code %d and is restarted. See %s", self.name, code, self.log_file)
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE_S)
                try:
                    process = await self._spawn(argv, stop)
                except OSError as error:
                    log.error("%s could not be restarted: %s", self.name, error)

        try:
            await self._until_ready(process, port, ready_text)
            keeper = asyncio.create_task(keep_alive())
            try:
                yield
            finally:
                keeper.cancel()
                await asyncio.wait([keeper])
        finally:
            await _stop(process, stop)

    async def _spawn(self, argv: Argv, on_our_death: Signals, output: int | None = None) -> Process:
        # The signal comes when the spawning thread ends. This is the loop's own, which outlives the server.
        launcher: Argv = [sys.executable, "-IS", LAUNCHER, str(os.getpid()), str(on_our_death.value)]
        with self.log_file.open("ab") as log_file:
            return await asyncio.create_subprocess_exec(
                *launcher,
                self.prefix / "bin" / argv[0],
                *argv[1:],
                cwd=self.folder,
                env=_SHARED_ENV | {"HOME": str(self.folder), "PATH": f"{self.prefix}/bin:{os.defpath}"},
                stdin=DEVNULL,
                stdout=output or log_file,
                stderr=asyncio.subprocess.STDOUT,
                pass_fds=[self.lock],
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )

    async def _until_ready(self, process: Process, port: int, ready_text: str) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while process.returncode is None and time.monotonic() < deadline:
            if ready_text in self.log_file.read_text(errors="replace") and await _listens(port):
                return
            await asyncio.sleep(POLL_S)
        what = (
            f"was not ready in {START_TIMEOUT_S} s" if process.returncode is None else "ended as it started"
        )
        raise CannotStart(
            f"{self.name} {what}. Fix what its log names, and start again. "
            f"{self.log_file} ends with:\n{_tail(self.log_file.read_text(errors='replace'))}"
        )


@asynccontextmanager
async def supervising(name: str, prefix: Path, folder: Path) -> AsyncIterator[Supervisor]:
    """Take a server's folder, once the server of an Optio that was just killed has left it."""
    folder = folder.absolute()
    async with AsyncExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            async with asyncio.timeout(STOP_TIMEOUT_S):
                lock = await stack.enter_async_context(locked(folder / "lock"))
        except TimeoutError:
            raise CannotStart(
                f"Another {name} is running in {folder}. Stop it, or choose another folder."
            ) from None
        except OSError as error:
            raise CannotStart(
                f"{name} cannot use {folder}: {error.strerror}. Choose another folder."
            ) from error
        supervisor = Supervisor(name, prefix, folder, lock)
        with suppress(FileNotFoundError):
            supervisor.log_file.replace(folder / "previous.log")
        yield supervisor


async def _listens(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True


async def _stop(process: Process, signal: Signals) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            process.send_signal(signal)
            await asyncio.wait_for(process.wait(), STOP_TIMEOUT_S)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def _tail(text: str) -> str:
    return "\n".join(f"  {line[:300]}" for line in text.strip().splitlines()[-12:])
