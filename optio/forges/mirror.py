"""A bare copy of a repo on the worker's disk. Only git commands run here ever hold the host's token."""

import asyncio
import base64
import hashlib
import os
import re
import signal
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE

from optio.domain.addresses import GitPlatform
from optio.domain.errors import Curable, Incurable, OptioError
from optio.domain.text import tail
from optio.programs import locked

MAX_PUSH_BYTES = 1 << 30

_STAMP_LIFE_S = 24 * 3600
_ALL_REFS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_INHERITED = re.compile(
    r"PATH|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH)|(https?|no|all)_proxy", re.IGNORECASE
)
_DENIED = re.compile(r"Authentication failed|could not read Username|returned error: 40[13]")
_ABSENT = re.compile(r"not found|returned error: 404|is this a git repository", re.IGNORECASE)
_UNWELL = re.compile(r"remote: (fatal error in commit_refs|Internal Server Error)")  # GitHub, in an outage
_REJECTED = re.compile(r"^!\t.*\t\[(?:remote )?rejected\] (.*)", re.MULTILINE)


class GitFailed(OptioError):
    """The message is what git printed."""


@dataclass(frozen=True)
class Mirror:
    folder: Path
    url: str
    platform: GitPlatform
    token: str = field(repr=False)
    timeout_s: float
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def authorization(self) -> str:
        return "Basic " + base64.b64encode(f"x-access-token:{self.token}".encode()).decode()

    def of_submodule(self, url: str) -> "Mirror":
        """Read with this repo's token, and so kept apart from that repo's own mirror."""
        name = hashlib.sha256(url.encode()).hexdigest()[:24]
        return replace(self, folder=self.folder / "submodules" / f"{name}.git", url=url)

    async def refresh(self, fresh_since: float | None = None) -> None:
        """Copy the host's branches, unless a fetch with this token began after `fresh_since`, or now."""
        fresh_since = fresh_since or time.time()
        stamp = self.folder / f"fetched-{hashlib.sha256(self.token.encode()).hexdigest()[:16]}"

        def is_fresh() -> bool:
            return stamp.exists() and stamp.stat().st_mtime >= fresh_since

        if is_fresh():
            return
        async with locked(self.folder.with_suffix(".lock")):
            if is_fresh():
                return
            if not (self.folder / "objects").exists():
                await self._git("init", "--quiet", "--bare", "--template=")
            began = time.time()
            await self._ask_host(
                "fetch", "--quiet", "--prune", "--no-write-fetch-head", f"{self.url}.git", *_ALL_REFS
            )
            stamp.touch()
            os.utime(stamp, (began, began))
            for other in self.folder.glob("fetched-*"):  # an App's token is a new one every hour
                if began - other.stat().st_mtime > _STAMP_LIFE_S:
                    other.unlink()

    async def heads(self, *branches: str) -> dict[str, str]:
        """The commit of each of these branches that exists."""
        refs = [f"refs/heads/{branch}" for branch in branches]
        listing = await self._git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", *refs)
        return {name: sha for name, sha in map(str.split, listing.splitlines()) if name in branches}

    async def root_files(self, branch: str) -> list[str]:
        with suppress(GitFailed):  # the branch may not exist yet
            return (await self._git("ls-tree", "-z", "--name-only", f"refs/heads/{branch}")).split("\0")
        return []

    async def submodules(self, commit: str) -> list[tuple[str, str]]:
        """The URL and the pinned commit of each."""
        try:
            listing = await self._git(
                "config", "-z", "--list", "--no-includes", f"--blob={commit}:.gitmodules"
            )
            config = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
            paths = {key.removesuffix("path"): path for key, path in config.items() if key.endswith(".path")}
            tree = await self._git("ls-tree", "-z", commit, "--", *paths.values())
        except GitFailed:  # the file is absent, or git would not take it either
            return []
        pins = {path: sha for sha, path in re.findall(r"160000 commit (\w+)\t([^\0]+)", tree)}
        return [(config.get(f"{name}url", ""), pins[path]) for name, path in paths.items() if path in pins]

    async def changed(self, revisions: str) -> set[str]:
        names = await self._git(
            "diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", revisions
        )
        return set(names.split("\0")) - {""}

    async def upload_pack(self, protocol: str, request: bytes | None) -> AsyncGenerator[bytes]:
        """Answer one request of a fetch. With no request, advertise."""
        server = replace(self, env={"GIT_PROTOCOL": protocol})
        flags = ["--advertise-refs"] if request is None else []
        async with server._process("upload-pack", "--stateless-rpc", *flags, ".", stderr=DEVNULL) as git:
            assert git.stdout
            await _feed(git, request or b"")
            while piece := await git.stdout.read(1 << 18):
                yield piece
            await git.wait()

    @asynccontextmanager
    async def receiving(self, pack: AsyncIterable[bytes]) -> AsyncIterator["Mirror"]:
        """This mirror with the pack's objects added, which vanish afterwards whether pushed or refused."""
        with tempfile.TemporaryDirectory(dir=self.folder, prefix="incoming-") as incoming:
            (Path(incoming) / "pack").mkdir()
            (Path(incoming) / "info").mkdir()
            (Path(incoming) / "info/alternates").write_text("../objects\n")
            view = replace(self, env={"GIT_OBJECT_DIRECTORY": incoming})
            limit = f"--max-input-size={MAX_PUSH_BYTES}"
            await view._git("index-pack", "--stdin", "--fix-thin", "--strict", limit, stdin=pack)
            yield view

    async def push(self, sha: str, branch: str) -> None:
        """Never forced."""
        await self._ask_host(
            "push", "--porcelain", f"{self.url}.git", f"{sha}^{{commit}}:refs/heads/{branch}"
        )

    async def _ask_host(self, *arguments: str) -> None:
        try:
            await self._git(*arguments)
        except GitFailed as failure:
            raise self._explain(str(failure)) from None

    def _explain(self, output: str) -> OptioError:
        token, said = self.platform.token_name, tail(" ".join(output.split()), 600)
        if _UNWELL.search(output):
            return Curable(f"The host of {self.url} failed. Try again later. Git said: {said}")
        if rejection := _REJECTED.search(output):
            remarks = " ".join(re.findall(r"^remote: *(\S.*?) *$", output, re.MULTILINE))
            return Incurable(f"The host rejected the push {rejection[1]} {tail(remarks, 600)}".strip())
        if _DENIED.search(output):
            return Incurable(
                f"The host refused {token} for {self.url}. It may be revoked, or lack access to the repo's "
                f"contents. Store a new one with `optio secret set {token}`."
            )
        if _ABSENT.search(output):
            return Incurable(f"There is no repo at {self.url}, or {token} cannot see it. Check both.")
        if re.search(r"returned error: 30\d", output):
            return Incurable(f"The repo at {self.url} has moved. Use its new URL.")
        return Curable(f"Could not reach {self.url}. Check the URL and the network. Git said: {said}")

    async def _git(self, *arguments: str, stdin: bytes | AsyncIterable[bytes] = b"") -> str:
        async with self._process(*arguments, stderr=PIPE) as git:
            await _feed(git, stdin)
            output, errors = await git.communicate()
        if git.returncode:
            raise GitFailed((errors + output).decode(errors="replace").strip())
        return output.decode(errors="replace")

    @asynccontextmanager
    async def _process(self, *arguments: str, stderr: int) -> AsyncIterator[asyncio.subprocess.Process]:
        self.folder.mkdir(parents=True, exist_ok=True)
        git = await asyncio.create_subprocess_exec(
            *("git", *arguments),
            cwd=self.folder,
            env=self._environment(),
            stdin=PIPE,
            stdout=PIPE,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(self.timeout_s):
                yield git
        except TimeoutError:
            raise Curable(f"git {arguments[0]} of {self.url} took over {self.timeout_s:.0f} s.") from None
        finally:
            if git.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(git.pid, signal.SIGTERM)  # on which git removes its lock files

    def _environment(self) -> dict[str, str]:
        config = {
            "http.extraHeader": f"Authorization: {self.authorization}",
            "http.followRedirects": "false",  # the header would follow to any host
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "60",
        }
        env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        for index, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | {
            "GIT_CONFIG_COUNT": str(len(config)),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_DIR": str(self.folder),
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            **self.env,
        }


async def _feed(git: asyncio.subprocess.Process, data: bytes | AsyncIterable[bytes]) -> None:
    assert git.stdin
    # Git may have ended already, and then its output says why. uvloop calls a closed pipe a RuntimeError.
    with suppress(ConnectionError, RuntimeError):
        if isinstance(data, bytes):
            git.stdin.write(data)
        else:
            async for piece in data:
                git.stdin.write(piece)
                await git.stdin.drain()
        git.stdin.close()
