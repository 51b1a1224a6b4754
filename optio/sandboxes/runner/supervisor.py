"""A job's own parent process. It exits with the job's code, once all that the job started is gone."""

from __future__ import annotations

import gc
import os
import select
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import files, processes

CANNOT_RUN = 127
_LEFTOVER_GRACE_S = 0.2  # the result of a job that ended by itself waits on this
_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


class Command(NamedTuple):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    files: dict[str, str]


def fork(command: Command, streams: Sequence[int], orders: int, grace_s: float) -> int:
    """Start a supervisor. A byte on the pipe `orders` stops the job, and the pipe's end kills it."""
    if pid := os.fork():
        return pid
    code = CANNOT_RUN
    try:
        child_ended = _leave_runner(keep={*streams, orders})
        code = _Supervisor(_spawn(command, streams), orders, child_ended).run(grace_s)
    except Exception as error:
        os.write(streams[2], f"Cannot run {command.argv[0]}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(code)


def _leave_runner(keep: set[int]) -> int:
    """Let go of the runner's files, and return a pipe that wakes whenever a child ends."""
    gc.disable()  # collecting one of the runner's sockets would close a number that is in use again
    signal.set_wakeup_fd(-1)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - keep - {0, 1, 2}:  # noqa: PTH208
        with suppress(OSError):
            os.close(descriptor)
    os.setsid()
    processes.adopt_orphans(b"optio-job")
    wakes, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)  # the runner's SIGCHLD handler is still set
    return wakes


def _spawn(command: Command, streams: Sequence[int]) -> int:
    for path, text in command.files.items():
        files.create(Path(path), text.encode(errors="replace"))
    Path(command.cwd).mkdir(parents=True, exist_ok=True)
    os.chdir(command.cwd)
    os.putenv("PATH", command.env["PATH"])
    return os.posix_spawnp(
        command.argv[0],
        command.argv,
        command.env,
        file_actions=[(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)],
        setpgroup=0,
        setsigmask=(),
        setsigdef=_CATCHABLE,
    )


class _Supervisor:
    def __init__(self, main: int, orders: int, child_ended: int) -> None:
        self._main, self._orders, self._child_ended = main, orders, child_ended
        self._code: int | None = None
        self._told_to_stop = self._runner_died = False

    def run(self, grace_s: float) -> int:
        while self._any_left() and self._code is None and not self._told_to_stop:
            self._wait(None)
        if self._any_left():
            self._signal(signal.SIGTERM)
            deadline = time.monotonic() + (grace_s if self._told_to_stop else min(grace_s, _LEFTOVER_GRACE_S))
            while self._any_left() and time.monotonic() < deadline and not self._runner_died:
                self._wait(0.01)
        while self._any_left():
            self._signal(signal.SIGKILL)
            self._wait(0.001)
        assert self._code is not None
        return self._code

    def _any_left(self) -> bool:
        ended, children_remain = processes.reap()
        if self._code is None:
            self._code = ended.get(self._main)
        return children_remain or (not processes.LINUX and processes.signal_group(self._main, 0))

    def _signal(self, number: int) -> None:
        if processes.LINUX:
            processes.signal_descendants(number)
        else:
            processes.signal_group(self._main, number)

    def _wait(self, seconds: float | None) -> None:
        pipes = select.poll()
        pipes.register(self._child_ended, select.POLLIN)
        if not self._runner_died:
            pipes.register(self._orders, select.POLLIN)
        for pipe, _ in pipes.poll(seconds and seconds * 1000):
            said = os.read(pipe, 4096)
            if pipe == self._orders:
                self._told_to_stop, self._runner_died = True, not said
