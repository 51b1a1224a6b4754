"""Finding and signalling every process below this one."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

LINUX = sys.platform == "linux"
_SET_PDEATHSIG, _SET_DUMPABLE, _SET_NAME, _SET_CHILD_SUBREAPER = 1, 4, 15, 36
_prctl = ctypes.CDLL(None).prctl if LINUX else lambda option, value: None


def adopt_orphans(name: bytes) -> None:
    """Have daemons stay below this process, and give it a name that `pkill python` does not match."""
    _prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    _prctl(_SET_NAME, name)


def forbid_tracing() -> None:
    _prctl(_SET_DUMPABLE, ctypes.c_ulong(0))


def die_with_parent() -> None:
    _prctl(_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def memory_kills() -> int:
    """How many processes the kernel has killed for this container's memory limit, under either cgroup."""
    for counters in "/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control":
        with suppress(OSError, KeyError):
            return int(dict(map(str.split, Path(counters).read_text().splitlines()))["oom_kill"])
    return 0


def reap() -> tuple[dict[int, int], bool]:
    """The children that have ended, each with its code as a shell reports it, and whether any remain."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(child[1])
            ended[child[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return ended, False
    return ended, True


def signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def signal_descendants(number: int, spare: Container[int] = ()) -> bool:
    """Signal their groups, which catches a child forked meanwhile too. Says whether there were any."""
    me, signalled = os.getpid(), {os.getpgrp()}
    children: dict[int, list[tuple[int, int]]] = {}

    def hit(pid: int, group: int) -> None:
        if group not in signalled:
            signalled.add(group)
            signal_group(group, number)
        elif number == signal.SIGKILL:  # it may have left its group since, or joined ours
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    # The newest come first and are hit at once: a process that keeps forking and exiting is soon gone.
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), reverse=True):  # noqa: PTH208
        with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:  # noqa: PTH123
            parent, group = map(int, stat.read(512).rpartition(b")")[2].split()[1:3])
            if pid not in spare:
                children.setdefault(parent, []).append((pid, group))
                if parent == me:
                    hit(pid, group)

    below = children.pop(me, [])
    for pid, group in below:
        hit(pid, group)
        below.extend(children.pop(pid, ()))
    return bool(below)
