"""Sandboxes on this machine: folders and processes, with bubblewrap around them or without.

A sandbox's folder holds its socket, its log, its runner's pid and the file `alive`, all out of its reach.
It lives for exactly as long as `alive` is locked, which no reboot or reused pid can fake.
"""

import asyncio
import fcntl
import json
import os
import shutil
import signal
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from uuid import UUID

from optio.domain.errors import Curable, Incurable
from optio.domain.sandboxes import DEFAULT_SPEC, SandboxSpec
from optio.kit.locks import locked
from optio.programs import NpmProgram, Programs
from optio.sandboxes import bubblewrap, bundle, machine, unix
from optio.sandboxes.base import Runner, RunnerUnreachable, SandboxLost
from optio.sandboxes.connection import Connection
from optio.sandboxes.runner.files import deletion
from optio.sandboxes.runner.server import Config
from optio.settings import Settings

_DEATH_TIMEOUT_S = 30
# The shell exits at once, so the sandbox is no child of the worker. Its command writes the pid to file 3.
_DETACH = '{ "$@" <&3 3>info.json & } 3<&0'


class BareSandboxes:
    """Agents run as Optio's own user, with no isolation."""

    def __init__(self, settings: Settings, programs: Programs) -> None:
        self._settings, self._programs = settings, programs
        self._folders = settings.data_dir / "sandboxes"
        self._connections: dict[UUID, Connection] = {}
        self._connecting: defaultdict[UUID, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def check(self) -> None:
        pass

    async def create(self, sandbox: UUID, spec: SandboxSpec = DEFAULT_SPEC) -> None:
        await self.check()
        folder = self._folders / str(sandbox)
        async with self._no_launch_under_way():
            if not folder.exists():
                self._launch(folder)
        await self.connect(sandbox)

    async def connect(self, sandbox: UUID) -> Runner:
        async with self._connecting[sandbox]:
            connection = self._connections.get(sandbox)
            if not connection or connection.broken:
                connection = self._connections[sandbox] = await self._open(self._folders / str(sandbox))
            return connection

    async def locate(self, sandbox: UUID, program: NpmProgram) -> str:
        folders = os.pathsep.join(map(str, machine.agent_folders(self._settings)))
        return shutil.which(program.command, path=folders) or str(await self._programs.npm_program(program))

    async def toolchain(self, sandbox: UUID, packages: Sequence[str]) -> str:
        return str(await self._programs.conda(*packages))

    async def destroy(self, sandbox: UUID) -> None:
        folder = self._folders / str(sandbox)
        async with self._no_launch_under_way():
            existed = folder.exists()
        await self._disconnect(sandbox)
        if not existed:
            return
        await _kill(folder)
        deleting = await asyncio.to_thread(subprocess.run, deletion([folder]), capture_output=True)
        if deleting.returncode:
            raise Curable(f"Could not delete {folder}: {deleting.stderr[-500:].decode(errors='replace')}")

    async def existing(self) -> set[UUID]:
        found = {UUID(folder.name) for folder in self._folders.glob("????????-????-????-????-????????????")}
        for sandbox in self._connections.keys() - found:  # another worker destroyed it
            await self._disconnect(sandbox)
        return found

    async def close(self) -> None:
        for sandbox in list(self._connections):
            await self._disconnect(sandbox)

    def _command(self, folder: Path) -> list[str]:
        config = self._config(folder / "workspace", folder / "spools", self._settings.gateway_dir)
        record_pid = ["/bin/sh", "-c", """echo '{"child-pid":' $$ '}' >&3; exec "$@" 3>&-""", "sh"]
        return record_pid + bundle.runner_command(machine.PYTHON, folder / "runner.zip", config)

    def _config(self, root: Path, spools: Path, gateway: Path) -> Config:
        return Config(
            root=str(root),
            spools=str(spools),
            spool_limit=bundle.SPOOL_LIMIT,
            env=machine.environment(self._settings),
            grace_s=self._settings.stop_grace_ms / 1000,
            gateway=f"unix:{gateway}/*.gateway",
            proxy=None,
            watched=False,
        )

    def _no_launch_under_way(self) -> AbstractAsyncContextManager[object]:
        return locked(self._folders / ".lock")

    def _launch(self, folder: Path) -> None:
        for needed in self._settings.gateway_dir, folder, folder / "workspace", folder / "spools":
            needed.mkdir(mode=0o700, exist_ok=True)
        (folder / "runner.zip").write_bytes(bundle.runner_zip())
        with (
            unix.listen(folder / "socket") as listener,
            (folder / "alive").open("w") as alive,
            (folder / "log").open("w") as log,
        ):
            fcntl.flock(alive, fcntl.LOCK_EX)
            subprocess.run(
                ["/bin/sh", "-c", _DETACH, "sh", *self._command(folder)],
                stdin=listener.fileno(),
                stdout=alive,
                stderr=log,
                cwd=folder,
                env={},
                start_new_session=True,
            )

    async def _open(self, folder: Path) -> Connection:
        try:
            async with self._no_launch_under_way():
                stream = unix.connect(folder / "socket")
            return await Connection.open(*await asyncio.open_unix_connection(sock=stream))
        except (OSError, RunnerUnreachable) as error:
            if await _dies_within(folder, seconds=1):
                raise SandboxLost(_epitaph(folder)) from None
            raise RunnerUnreachable(f"The sandbox is running, but cannot be reached: {error}") from error

    async def _disconnect(self, sandbox: UUID) -> None:
        self._connecting.pop(sandbox, None)
        if connection := self._connections.pop(sandbox, None):
            await connection.close()


class LocalSandboxes(BareSandboxes):
    """The same, inside bubblewrap, whose outer process holds the lock until all inside are gone."""

    _bwrap: Path | None = None

    async def check(self) -> None:
        self._bwrap = self._bwrap or await bubblewrap.find(self._programs)

    async def locate(self, sandbox: UUID, program: NpmProgram) -> str:
        path = await super().locate(sandbox, program)
        target = Path(path).resolve()
        if not any(map(target.is_relative_to, bubblewrap.shared(self._settings, self._programs))):
            raise Incurable(
                f"{path} is a link to {target}, which sandboxes cannot see. "
                "Add the folder that it is installed in to OPTIO_AGENT_PATH."
            )
        return path

    def _command(self, folder: Path) -> list[str]:
        own = bubblewrap.OWN
        config = self._config(bubblewrap.ROOT, own / "spools", own / "gateway")
        config |= {"proxy": f"unix:{own}/gateway/*.proxy", "watched": True}
        options = bubblewrap.prepare(folder, self._settings, self._programs)
        runner = bundle.runner_command(machine.PYTHON, own / "runner.zip", config)
        return [str(self._bwrap), "--info-fd", "3", *options, *runner]


def _alive(folder: Path) -> bool:
    try:
        with (folder / "alive").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


async def _dies_within(folder: Path, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while _alive(folder):  # noqa: ASYNC110 (a lock's release is no event)
                await asyncio.sleep(0.002)
    return not _alive(folder)


async def _kill(folder: Path) -> None:
    while _alive(folder):
        try:
            pid = json.loads((folder / "info.json").read_text())["child-pid"]
        except (FileNotFoundError, ValueError):  # it has only just been launched
            await asyncio.sleep(0.002)
            continue
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        if not await _dies_within(folder, _DEATH_TIMEOUT_S):
            raise Curable(f"The sandbox's processes, from pid {pid} down, were killed but have not gone.")


def _epitaph(folder: Path) -> str:
    try:
        with (folder / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            last_words = log.read().decode(errors="replace").strip()
    except FileNotFoundError:
        return "The sandbox does not exist."
    return (
        f"The sandbox died: {last_words}"
        if last_words
        else "The sandbox was killed, or its machine restarted."
    )
