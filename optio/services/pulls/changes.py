"""What a task has changed: in its worktree while its agent works, and otherwise what it has pushed."""

from pydantic import Field
from sqlalchemy import select

from optio.db.tables import Event, Run, Turn
from optio.domain.diffs import FileChange, files_of
from optio.domain.errors import NotFound
from optio.domain.runs import FORCE_REDO
from optio.domain.values import Record
from optio.services.core import Core
from optio.services.execution import working_diff
from optio.services.execution.working_diff import MAX_PATCH_BYTES


class Diff(Record):
    head_sha: str | None = None
    """Null while nothing is pushed, and for a live diff."""
    is_live: bool = False
    """It is of a working agent's files, committed or not, and secrets in it are redacted."""
    patch: str = ""
    """In git's unified format."""
    is_cut: bool = False
    """Only its first 500 kB are given."""
    files: list[FileChange] = Field(default_factory=list)


async def diff(core: Core, run: Run) -> Diff:
    if run.repo_url and (live := await working_diff.ask(core.db, run.id)):
        return Diff(is_live=True, patch=live.patch, is_cut=live.is_cut, files=files_of(live.patch))
    head = run.pr_memory.head_sha if run.pr_memory else None
    if not run.pr_url or not run.completed_at:
        head = await _pushed_since(core, run) or head
    if not head or not run.repo_branch:
        return Diff()
    mirror = (await core.hosts.of(run)).mirror
    patch = await mirror.patch(run.repo_branch, head, run.pr_number, MAX_PATCH_BYTES + 1)
    if patch is None:
        raise NotFound(f"The host no longer has the task's commits, or the branch {run.repo_branch}.")
    text = patch[:MAX_PATCH_BYTES].decode(errors="replace")
    return Diff(head_sha=head, patch=text, is_cut=len(patch) > MAX_PATCH_BYTES, files=files_of(text))


async def _pushed_since(core: Core, run: Run) -> str | None:
    """By a turn that the pull request's last look cannot have seen, and that no fresh start has dropped."""
    later = select(Event.seq).where(
        Event.run_id == run.id, Event.trigger == FORCE_REDO, Event.created_at > Turn.created_at
    )
    pushed = select(Turn.pushed_sha).where(
        Turn.run_id == run.id, Turn.pushed_sha.is_not(None), ~later.exists()
    )
    if run.pr_memory:
        pushed = pushed.where(Turn.created_at > run.pr_memory.head_since)
    return await core.db.value(pushed.order_by(Turn.created_at.desc()).limit(1))
