"""What a branch changes, read from the repo's mirror, which serves every host alike."""

from contextlib import suppress
from subprocess import DEVNULL

from optio.forges.mirror import GitFailed, Mirror


class Comparison(Mirror):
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
        async with self._process(*arguments, stderr=DEVNULL) as git:
            assert git.stdout
            while len(patch) < max_bytes and (piece := await git.stdout.read(1 << 16)):
                patch += piece
        return bytes(patch[:max_bytes])

    async def _has(self, commit: str) -> bool:
        with suppress(GitFailed):
            await self._git("cat-file", "-e", f"{commit}^{{commit}}")
            return True
        return False

    async def _fork_point(self, base: str, head: str) -> str:
        """Once the branch is merged, the base as it was just before is the one to compare with."""
        merges = (await self._git("rev-list", "--merges", "--ancestry-path", f"{head}..{base}")).split()
        return (await self._git("merge-base", f"{merges[-1]}^" if merges else base, head)).strip()
