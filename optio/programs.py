"""Fetches the programs that Optio runs, once, into a cache that installs may share."""

import asyncio
import base64
import hashlib
import os
import platform
import shlex
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from optio.domain.building import NODE
from optio.domain.errors import Curable, Incurable
from optio.kit.locks import locked
from optio.settings import Settings

_PLATFORMS = ("linux-x64", "linux-arm64", "darwin-arm64", "darwin-x64")


@dataclass(frozen=True)
class NpmPackage:
    name: str
    version: str
    integrity: str
    """As the registry states it: `sha512-` and the digest in base64."""


@dataclass(frozen=True)
class NpmProgram:
    """A program that its makers publish on npm."""

    command: str
    path_in_package: str
    """May be a glob, where it differs by platform."""
    packages: Mapping[str, NpmPackage]
    """By platform, in npm's words: `linux-x64`, `darwin-arm64`."""
    needs_node: bool = False

    @classmethod
    def native(cls, command: str, path: str, name: str, version: str, digests: str) -> Self:
        """Each line of `digests` is a platform and its SHA-512. Name and version may hold `{platform}`."""
        packages = {
            at: NpmPackage(name.format(platform=at), version.format(platform=at), f"sha512-{digest}")
            for at, digest in map(str.split, digests.strip().splitlines())
        }
        return cls(command, path, packages)

    @classmethod
    def on_node(cls, command: str, path: str, name: str, version: str, digest: str) -> Self:
        package = NpmPackage(name, version, f"sha512-{digest}")
        return cls(command, path, dict.fromkeys(_PLATFORMS, package), needs_node=True)

    def package_for(self, system: str, machine: str) -> NpmPackage | None:
        """`machine` is in the words of `uname`."""
        architecture = {"x86_64": "x64", "aarch64": "arm64"}.get(machine, machine)
        return self.packages.get(f"{system}-{architecture}")


class Programs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.conda_dir = settings.cache_dir / "conda"
        self.npm_dir = settings.cache_dir / "npm"

    async def conda(self, *specs: str, to_run_in: str | None = None) -> Path:
        """The prefix that holds these conda-forge packages. Their programs are in its `bin`.

        With `to_run_in`, it works only once it is copied into that folder, under its own name.
        """
        digest = hashlib.sha256(" ".join(filter(None, [*specs, to_run_in])).encode()).hexdigest()[:12]
        elsewhere = to_run_in and f"{to_run_in}/{digest}"
        return await self._once(self.conda_dir / digest, lambda into: self._install(specs, into, elsewhere))

    async def npm(self, package: NpmPackage) -> Path:
        """The folder that holds this package's own files."""
        folder = self.npm_dir / f"{package.name.replace('/', '+')}@{package.version}"
        return await self._once(folder, lambda into: self._unpack(package, into)) / "package"

    async def npm_program(self, program: NpmProgram) -> Path:
        if not (package := program.package_for(sys.platform, platform.machine())):
            here = f"{sys.platform} on {platform.machine()}"
            raise Incurable(f"`{program.command}` has no build for {here}. Put one on OPTIO_AGENT_PATH.")
        return await self.file_of(program, await self.npm(package))

    async def file_of(self, program: NpmProgram, folder: Path) -> Path:
        """What to execute, given the folder of the program's package."""
        if program.needs_node:
            return await self._node_launcher(folder, program)
        return next(folder.glob(program.path_in_package))

    async def _node_launcher(self, package: Path, program: NpmProgram) -> Path:
        """Copied with its package to a machine that lacks our Node, it uses the one on the PATH."""
        node = await self.conda(NODE) / "bin/node"

        async def write(folder: Path) -> None:
            folder.mkdir()
            (folder / program.command).write_text(
                f'#!/bin/sh\nnode={shlex.quote(str(node))}\n[ -x "$node" ] || node=node\n'
                f'exec "$node" "${{0%/*}}/../{program.path_in_package}" "$@"\n'
            )
            (folder / program.command).chmod(0o755)

        return await self._once(package / "launcher", write) / program.command

    async def _once(self, folder: Path, fill: Callable[[Path], Awaitable[None]]) -> Path:
        # Conda writes a prefix's path into its files, so a folder is filled in place and then marked.
        done = folder / ".complete"
        try:
            if not done.exists():
                async with locked(folder.with_name(f"{folder.name}.lock")):
                    if not done.exists():
                        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
                        await fill(folder)
                        done.touch()
        except OSError as error:
            raise Curable(
                f"Cannot keep programs in {self._settings.cache_dir}: {error.strerror}. "
                "Put that right, or name another folder in OPTIO_CACHE_DIR."
            ) from error
        return folder

    async def _install(self, specs: tuple[str, ...], prefix: Path, elsewhere: str | None) -> None:
        import rattler  # only a first start needs it
        from rattler.exceptions import SolverError

        channel, cache = self._settings.conda_channel, self._settings.cache_dir / "downloads"
        _say(f"Fetching {', '.join(specs)} from {channel}...")
        try:
            records = await rattler.solve(
                [channel],
                specs,
                gateway=rattler.Gateway(cache_dir=cache / "repodata"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            _say(f"  {sum(record.size or 0 for record in records) >> 20} MB")
            await rattler.install(
                records,
                prefix,
                cache_dir=cache / "packages",
                alternative_target_prefix=elsewhere,
                execute_link_scripts=False,  # users choose packages, and this is no sandbox
                show_progress=os.isatty(2),
            )
        except SolverError as error:
            raise Incurable(f"conda-forge cannot provide these packages. {str(error)[:1000]}") from error
        except Exception as error:  # rattler's errors share no parent
            raise Curable(
                f"Could not fetch {', '.join(specs)} from {channel}: {error}\n"
                "Check the network, or name a mirror in OPTIO_CONDA_CHANNEL."
            ) from error

    async def _unpack(self, package: NpmPackage, folder: Path) -> None:
        with tempfile.TemporaryFile(dir=self.npm_dir) as archive:
            await self._download(package, archive)
            archive.seek(0)
            with tarfile.open(fileobj=archive, mode="r|gz") as files:
                # Debian 12's Python has no filters. The archive is the pinned one, so it is safe without.
                files.extraction_filter = getattr(tarfile, "data_filter", None)
                await asyncio.to_thread(files.extractall, folder)

    async def _download(self, package: NpmPackage, archive: IO[bytes]) -> None:
        import aiohttp
        from rich.console import Console
        from rich.progress import Progress

        from optio.kit import outbound

        label, digest = f"{package.name} {package.version}", hashlib.sha512()
        file = f"{package.name.rpartition('/')[2]}-{package.version}.tgz"
        timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=120)
        _say(f"Fetching {label}...")
        try:
            async with (
                outbound.session(timeout, raise_for_status=True) as http,
                http.get(f"{self._settings.npm_registry}/{package.name}/-/{file}") as reply,
            ):
                with Progress(console=Console(stderr=True), transient=True) as progress:
                    bar = progress.add_task(label, total=reply.content_length)
                    async for piece in reply.content.iter_any():
                        archive.write(piece)
                        digest.update(piece)
                        progress.advance(bar, len(piece))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Curable(
                f"Could not fetch {label}: {error}. Check the network, name a mirror in OPTIO_NPM_REGISTRY, "
                "or put the program in a folder on OPTIO_AGENT_PATH."
            ) from error
        if f"sha512-{base64.b64encode(digest.digest()).decode()}" != package.integrity:
            raise Incurable(f"The download of {label} has the wrong checksum. Check OPTIO_NPM_REGISTRY.")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
