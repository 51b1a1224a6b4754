"""The rules for what a sandbox may push."""

from collections.abc import AsyncIterable

from optio.db.database import Database
from optio.domain.ci_files import ci_files
from optio.domain.errors import Incurable
from optio.forges.git import GitFailed
from optio.services.execution.passes import Pass, Passes
from optio.services.pulls import repos
from optio.services.pulls.hosts import Hosts


class Pushes:
    def __init__(self, db: Database, hosts: Hosts, passes: Passes) -> None:
        self._db, self._hosts, self._passes = db, hosts, passes

    async def forward(self, holder: Pass, ref: str, sha: str, pack: AsyncIterable[bytes]) -> None:
        run, branch, base = holder.run, holder.run.branch or "", holder.run.repo_branch or ""
        if ref != f"refs/heads/{branch}":
            raise Incurable(f"this task may push only the branch {branch}")
        if not sha.strip("0"):
            raise Incurable("the task's branch may not be deleted")
        remote = await self._hosts.of(run)
        may_change_ci = (await repos.settings_of(self._db, run)).allow_ci_changes
        heads = await remote.mirror.heads(base, branch)
        if base not in heads:
            raise Incurable(f"the base branch {base} is gone")
        try:
            async with remote.mirror.receiving(pack) as mirror:
                changed = set() if may_change_ci else await mirror.changed(f"{heads[base]}...{sha}")
                if ci_files(changed) and branch in heads:
                    # A person may have pushed some of those.
                    changed &= await mirror.changed(f"{heads[branch]}..{sha}")
                if files := ci_files(changed):
                    raise Incurable(
                        f"it changes CI files ({', '.join(files)}). Undo that, or set allowCiChanges"
                    )
                await self._passes.confirm(holder)
                await mirror.push(sha, branch)
        except GitFailed as failure:
            raise Incurable(f"git could not take the commits: {failure}") from None
