"""Runs jobs, each under a supervisor, and spools what they print."""

from __future__ import annotations

import asyncio
import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO
from weakref import WeakValueDictionary

from . import processes, supervisor
from .input import Input
from .pipe import Pipe
from .supervisor import Command
from .wire import CHUNK, Header

_STDERR_TAIL = 16 << 10
_MOST_UNWRITTEN = 16 << 20
"""Output waits in memory while the disk is full."""


class Host:
    """What the jobs of one sandbox share."""

    def __init__(self, grace_s: float, spools: str, spool_limit: int) -> None:
        self.grace_s, self._spools, self.spool_limit = grace_s, spools, spool_limit
        self.locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._supervisors: dict[int, asyncio.Future[int]] = {}
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def nameless_file(self) -> IO[bytes]:
        """On disk, where no job can find it, and gone once it is closed."""
        return tempfile.TemporaryFile(dir=self._spools, buffering=0)

    async def wait(self, pid: int) -> int:
        """A supervisor's exit code, once nothing of its job is left."""
        self._supervisors[pid] = asyncio.Future()
        code = await self._supervisors[pid]
        # A supervisor that was itself killed has left its job's processes to the runner.
        while code > 128 and self._kill_strays():  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        return code

    def _kill_strays(self) -> bool:
        return processes.LINUX and processes.signal_descendants(signal.SIGKILL, spare=self._supervisors)

    def _reap(self) -> None:
        for pid, code in processes.reap()[0].items():
            if ended := self._supervisors.pop(pid, None):
                ended.set_result(code)


class Job:
    def __init__(
        self,
        host: Host,
        command: Command,
        stdin: bytes = b"",
        *,
        timeout_s: float,
        listens: bool = False,
        merge_stderr: bool = True,
        lock: str | None = None,
        despite_stop: bool = False,
    ) -> None:
        self.despite_stop = despite_stop
        self.input = Input(stdin) if listens else None
        self.exit: Header | None = None
        self._host, self._timeout_s, self._merge_stderr = host, timeout_s, merge_stderr
        self._spool: IO[bytes] | None = None
        self._size, self._unwritten, self._stderr = 0, bytearray(), b""
        self._output: Pipe | None = None
        self._ended_for: str | None = None
        self._tell_supervisor: Callable[[], None] | None = None
        self._changed = asyncio.Event()
        self._task = asyncio.create_task(self._run(command, stdin, lock))
        self._task.add_done_callback(self._record_exit)

    def end(self, reason: str) -> None:
        """Begin to end it. The first reason given becomes a flag of its exit."""
        if self._ended_for or self._task.done():
            return
        self._ended_for = reason
        if self._tell_supervisor:
            self._tell_supervisor()
        else:
            self._task.cancel()

    async def ended(self) -> Header:
        while self.exit is None:
            await self._changed.wait()
        return self.exit

    async def output_past(self, offset: int) -> None:
        if self._output:
            self._output.wake()
        while self._size <= offset and self.exit is None:
            await self._changed.wait()

    def read(self, offset: int) -> tuple[Header | None, bytes]:
        on_disk = self._size - len(self._unwritten)
        if self._spool and offset < on_disk:
            data = os.pread(self._spool.fileno(), CHUNK, offset)
        else:
            data = bytes(self._unwritten[offset - on_disk :][:CHUNK])
        return self.exit if offset + len(data) >= self._size else None, data

    def discard(self) -> None:
        if self._spool:
            self._spool.close()

    async def _run(self, command: Command, stdin: bytes, lock: str | None) -> int:
        async with self._host.locks.setdefault(lock or self, asyncio.Lock()):
            memory_kills = processes.memory_kills()
            with ExitStack() as cleanup:
                try:
                    pid = self._fork(command, stdin, cleanup)
                except OSError as error:
                    self._keep_stderr(f"Cannot run {command.argv[0]}: {error}\n".encode(errors="replace"))
                    return supervisor.CANNOT_RUN
                code = await self._host.wait(pid)
                if code == 128 + signal.SIGKILL and processes.memory_kills() > memory_kills:
                    self._ended_for = self._ended_for or "out_of_memory"
                return code

    def _fork(self, command: Command, stdin: bytes, cleanup: ExitStack) -> int:
        loop = asyncio.get_running_loop()
        with ExitStack() as handed_over:
            source = (
                self.input.connect(cleanup, handed_over) if self.input else self._as_file(stdin, handed_over)
            )
            self._output = Pipe(self._append, cleanup, handed_over)
            out = err = self._output.inlet
            if not self._merge_stderr:
                err = Pipe(self._keep_stderr, cleanup, handed_over).inlet
            orders, order = os.pipe()
            cleanup.callback(os.close, orders)  # held open, so that a late order meets no broken pipe
            cleanup.callback(os.close, order)
            pid = supervisor.fork(command, (source, out, err), orders, self._host.grace_s)

        def give_up_on_supervisor() -> None:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

        def tell_supervisor() -> None:
            os.write(order, b".")
            cleanup.callback(loop.call_later(self._host.grace_s + 2, give_up_on_supervisor).cancel)

        self._tell_supervisor = tell_supervisor
        cleanup.callback(loop.call_later(self._timeout_s, self.end, "timed_out").cancel)
        return pid

    def _as_file(self, stdin: bytes, handed_over: ExitStack) -> int:
        """So that the job may read its input at any pace, or never."""
        source = handed_over.enter_context(self._host.nameless_file())
        if source.write(stdin) < len(stdin):
            raise OSError("the disk has no room for its input")
        source.seek(0)
        return source.fileno()

    def _append(self, data: bytes) -> None:
        kept = data[: min(self._host.spool_limit - self._size, _MOST_UNWRITTEN - len(self._unwritten))]
        self._size += len(kept)
        self._unwritten += kept
        with suppress(OSError):
            self._spool = self._spool or self._host.nameless_file()
            del self._unwritten[: self._spool.write(self._unwritten)]
        if len(kept) < len(data):
            self.end("flooded")
        self._announce()

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_STDERR_TAIL:]

    def _record_exit(self, task: asyncio.Task[int]) -> None:
        code = 128 + signal.SIGTERM if task.cancelled() else task.result()
        self.exit = {"code": code, "stderr": self._stderr.decode(errors="replace")}
        if self._ended_for:
            self.exit[self._ended_for] = True
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
