"""Running git with a host's token, and saying why it failed."""

import asyncio
import base64
import os
import re
import signal
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE

from optio.domain.addresses import GitPlatform
from optio.domain.errors import Curable, Incurable, OptioError
from optio.domain.text import tail

_INHERITED = re.compile(
    r"PATH|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH)|(https?|no|all)_proxy", re.IGNORECASE
)
_DENIED = re.compile(r"Authentication failed|could not read Username|returned error: 40[13]")
_ABSENT = re.compile(r"not found|returned error: 404|is this a git repository", re.IGNORECASE)
_UNWELL = re.compile(r"remote: (fatal error in commit_refs|Internal Server Error)")  # GitHub, in an outage
# Another push moved the branch in the same moment: a person's, or that of a worker that has died.
_RACED = re.compile(
    r"cannot lock ref .*(but expected|File exists)|reference already exists|incorrect old value"
)
_REJECTED = re.compile(r"^!\t.*\t\[(?:remote )?rejected\] (.*)", re.MULTILINE)


class GitFailed(OptioError):
    """The message is what git printed."""


@dataclass(frozen=True)
class Git:
    folder: Path
    url: str
    platform: GitPlatform
    token: str = field(repr=False)
    timeout_s: float
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def authorization(self) -> str:
        return "Basic " + base64.b64encode(f"x-access-token:{self.token}".encode()).decode()

    async def _ask_host(self, *arguments: str) -> None:
        try:
            await self._git(*arguments)
        except GitFailed as failure:
            raise self._explain(str(failure)) from None

    def _explain(self, output: str) -> OptioError:
        token, said = self.platform.token_name, tail(" ".join(output.split()), 600)
        if _UNWELL.search(output):
            return Curable(f"The host of {self.url} failed. Try again later. Git said: {said}")
        if _RACED.search(output):
            return Curable(f"Another push to {self.url} came first. Try again. Git said: {said}")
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

    async def _stream(self, *arguments: str, stdin: bytes = b"") -> AsyncGenerator[bytes]:
        """The output as it comes. Closing this ends git."""
        async with self._process(*arguments, stderr=DEVNULL) as git:
            assert git.stdout
            await _feed(git, stdin)
            while piece := await git.stdout.read(1 << 18):
                yield piece
            await git.wait()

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
