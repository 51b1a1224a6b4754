"""A bare copy of a repo on the worker's disk. Only git commands run here ever hold the host's token."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from optio.forges.git import Git, GitFailed
from optio.kit.locks import locked

MAX_PUSH_BYTES = 1 << 30

_STAMP_LIFE_S = 24 * 3600
_ALL_REFS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


class Mirror(Git):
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

    async def patch(
        self, base_branch: str, head: str, pull_number: int | None, max_bytes: int
    ) -> bytes | None:
        """At most `max_bytes` of the unified diff. None if the host no longer has the commits."""
        if not await self._has(head):
            await self.refresh()
        if pull_number and not await self._has(head):  # its branch was deleted
            await self._ask_host("fetch", "--quiet", f"{self.url}.git", f"refs/pull/{pull_number}/head")
        try:
            start = await self._fork_point(f"refs/heads/{base_branch}", head)
        except GitFailed:
            return None
        patch = bytearray()
        arguments = ("-c", "core.quotePath=false", "diff", "--find-renames", start, head, "--")
        async with aclosing(self._stream(*arguments)) as pieces:
            async for piece in pieces:
                patch += piece
                if len(patch) >= max_bytes:
                    break
        return bytes(patch[:max_bytes])

    def upload_pack(self, protocol: str, request: bytes | None) -> AsyncGenerator[bytes]:
        """Answer one request of a fetch. With no request, advertise."""
        server = replace(self, env={"GIT_PROTOCOL": protocol})
        flags = ["--advertise-refs"] if request is None else []
        return server._stream("upload-pack", "--stateless-rpc", *flags, ".", stdin=request or b"")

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

    async def _has(self, commit: str) -> bool:
        with suppress(GitFailed):
            await self._git("cat-file", "-e", f"{commit}^{{commit}}")
            return True
        return False

    async def _fork_point(self, base: str, head: str) -> str:
        """Once the branch is merged, the base as it was just before is the one to compare with."""
        merges = (await self._git("rev-list", "--merges", "--ancestry-path", f"{head}..{base}")).split()
        return (await self._git("merge-base", f"{merges[-1]}^" if merges else base, head)).strip()
