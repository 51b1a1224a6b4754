"""The requests that a worker can make. Each answers with a header and some bytes."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections import defaultdict, deque
from functools import partial
from pathlib import Path

from . import files
from .jobs import Host, Job
from .supervisor import Command
from .wire import Header, Refusal

Answer = tuple[Header, bytes]
_DONE: Answer = {}, b""
_NOT_FOUND: Answer = {"found": False}, b""
_DELETION_TIMEOUT_S = 600
_DELETION_DELAY_S = 0.1
_REMEMBERED = 10_000
"""Removed turns, which a worker that wakes late must not start. A busy sandbox may live for years."""


class Turn:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self.stopped = False
        self.removal: asyncio.Task[Header | None] | None = None


class Turns:
    def __init__(self, host: Host, root: Path, env: dict[str, str]) -> None:
        self._host, self._root, self._env = host, root, env
        self._turns: defaultdict[str, Turn] = defaultdict(Turn)
        self._removed: deque[str] = deque()

    async def ping(self, _: bytes) -> Answer:
        return _DONE

    async def which(self, _: bytes, command: str) -> Answer:
        path = shutil.which(command, path=self._env["PATH"])
        return ({}, os.fsencode(path)) if path else _NOT_FOUND

    async def start(self, stdin: bytes, turn: str, step: str, job: Header) -> Answer:
        state = self._turns[turn]
        if step in state.jobs and not state.removal:
            return _DONE
        if state.removal or (state.stopped and not job["despite_stop"]):
            raise Refusal("stopped", "The turn was stopped.")
        command = Command(job.pop("argv"), job.pop("cwd"), self._env | job.pop("env"), job.pop("files"))
        if not command.argv:
            raise Refusal("invalid", "The job names no program.")
        for path in (f"{command.cwd}/anything", *command.files):
            files.below(self._root, path)
        state.jobs[step] = Job(self._host, command, stdin, **job)
        return _DONE

    async def read(self, _: bytes, turn: str, step: str, offset: int) -> Answer:
        state = self._turns[turn]
        if job := state.jobs.get(step):
            await job.output_past(offset)
        if not job or state.removal:
            return _NOT_FOUND
        ending, data = job.read(offset)
        return {"exit": ending}, data

    async def tell(self, data: bytes, turn: str, step: str, key: str) -> Answer:
        if (job := self._turns[turn].jobs.get(step)) and job.input:
            job.input.add(key, data)
        return _DONE

    async def stop(self, _: bytes, turn: str) -> Answer:
        state = self._turns[turn]
        state.stopped = True
        await _stop([job for job in state.jobs.values() if not job.despite_stop])
        return _DONE

    async def remove(self, _: bytes, turn: str, folders: list[str]) -> Answer:
        state, paths = self._turns[turn], [files.below(self._root, folder) for folder in folders]
        if first := not state.removal:
            self._removed.append(turn)
            if len(self._removed) > _REMEMBERED:
                del self._turns[self._removed.popleft()]
        state.removal = state.removal or asyncio.create_task(self._remove(state, paths))
        ending = await asyncio.shield(state.removal)
        if first and ending and ending["code"]:
            raise OSError(f"Could not delete the turn's folders: {ending['stderr']}")
        return _DONE

    async def write_file(self, data: bytes, path: str, upload: str, offset: int, last: bool) -> Answer:
        files.write_chunk(files.below(self._root, path), data, upload, offset, last)
        return _DONE

    async def read_file(self, _: bytes, path: str, offset: int) -> Answer:
        size, data = files.read_chunk(files.below(self._root, path), offset)
        return _NOT_FOUND if size is None else ({"size": size}, data)

    async def _remove(self, turn: Turn, folders: list[Path]) -> Header | None:
        await _stop(list(turn.jobs.values()))
        while turn.jobs:
            turn.jobs.popitem()[1].discard()
        folders = [folder for folder in folders if os.path.realpath(folder.parent) == str(folder.parent)]
        doomed = [files.set_aside(folder) for folder in folders if os.path.lexists(folder)]
        command = Command(files.deletion(doomed), "/", {"PATH": os.defpath}, {})
        delete = partial(Job, self._host, command, timeout_s=_DELETION_TIMEOUT_S, merge_stderr=False)
        if set(doomed) & set(folders):
            return await delete().ended()
        if doomed:  # the turn's slot need not wait for this
            asyncio.get_running_loop().call_later(_DELETION_DELAY_S, delete)
        return None


async def _stop(jobs: list[Job]) -> None:
    for job in jobs:
        job.end("stopped")
    for job in jobs:
        await job.ended()
