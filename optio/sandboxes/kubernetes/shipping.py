"""Copies agents' CLIs and toolchains into a pod whose image lacks them, so that any image will do."""

import asyncio
import platform
import socket
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from optio.domain.building import NODE
from optio.domain.errors import Curable, Incurable
from optio.domain.sandboxes import pod_name
from optio.programs import NpmProgram, Programs
from optio.sandboxes.connection import Connection
from optio.sandboxes.kubernetes.cluster import Cluster
from optio.sandboxes.kubernetes.manifest import CONTAINER, NODE_ON_PATH, OWN, SCRIPTS, script

_TIMEOUT_S = 600


class Shipper:
    def __init__(self, cluster: Cluster, programs: Programs) -> None:
        self._cluster, self._programs = cluster, programs

    async def provide(self, sandbox: UUID, runner: Connection, program: NpmProgram) -> str:
        """The program's path in the pod."""
        if path := await runner.which(program.command):
            return path
        if not (package := program.package_for("linux", runner.machine)):
            raise Incurable(
                f"`{program.command}` has no build for {runner.machine:.20}. Add one to the image."
            )
        if program.needs_node and not await runner.which("node"):
            if not _is_like_ours(runner):
                raise Incurable(
                    f"`{program.command}` needs Node, and ours is for another machine. Add it to the image."
                )
            await self._copy(await self._programs.conda(NODE), sandbox, f"{OWN}/node")
            await self._copy(SCRIPTS / "node-launcher", sandbox, NODE_ON_PATH)
        folder = await self._programs.npm(package)
        file = await self._programs.file_of(program, folder)
        await self._copy(folder, sandbox, target := f"{OWN}/{folder.parent.name}")
        return f"{target}/{file.relative_to(folder)}"

    async def provide_toolchain(self, sandbox: UUID, runner: Connection, specs: tuple[str, ...]) -> str:
        """Its prefix in the pod."""
        if not _is_like_ours(runner):
            raise Incurable(
                f"The worker's copies of {', '.join(specs)} are for another machine than the pod's. "
                "Run workers on Linux, on the architecture of the nodes."
            )
        prefix = await self._programs.conda(*specs, to_run_in=OWN)
        await self._copy(prefix, sandbox, target := f"{OWN}/{prefix.name}")
        return target

    async def _copy(self, folder: Path, sandbox: UUID, target: str) -> None:
        """On a stream of its own, so that no stop waits behind it."""
        stream = await self._cluster.execute(pod_name(sandbox), CONTAINER, [*script("unpack"), target])
        try:
            done = await asyncio.to_thread(_offer, folder, stream.socket)
        finally:
            stream.ended.cancel()
            await asyncio.wait([stream.ended])
        if not done:
            raise Curable(f"Could not copy {target} into the pod: {stream.complaint or 'the stream broke.'}")


def _is_like_ours(runner: Connection) -> bool:
    return (sys.platform, platform.machine()) == ("linux", runner.machine)


def _read_only(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Tasks share the copy, so that `pip install` must go elsewhere. Its top is renamed once it is whole."""
    if entry.name != "files":
        entry.mode &= ~0o222
    return entry


def _offer(folder: Path, peer: socket.socket) -> bool:
    peer.settimeout(_TIMEOUT_S)
    with (
        suppress(ConnectionError, TimeoutError),
        peer,
        peer.makefile("rb") as said,
        peer.makefile("wb") as pipe,
    ):
        if (line := said.readline(10)) == b"send\n":
            with tarfile.open(fileobj=pipe, mode="w|", bufsize=1 << 18) as files:
                files.add(folder, "files", filter=_read_only)
                files.addfile(tarfile.TarInfo("end"))
            pipe.flush()
            line = said.readline(10)
        return line == b"done\n"
    return False
