"""Merging a pull request that is ready, or finding out what holds it."""

from operator import attrgetter

from optio.db import runs
from optio.db.database import Database
from optio.db.tables import Run
from optio.domain.ci_files import ci_files
from optio.domain.pull_loop import Wait, held_by
from optio.domain.pull_standing import Family
from optio.domain.pulls import Mergeability, MergeMethod, Snapshot
from optio.domain.runs import Attention, Move, State, ask_a_person
from optio.forges.base import Behind, MergeRefused, NotYet
from optio.services.pulls import reviews
from optio.services.pulls.hosts import Remote

_progress = attrgetter("state", "attempt", "queued_at")


def is_unchanged(run: Run | None, seen: Run) -> bool:
    return run is not None and _progress(run) == _progress(seen)


async def merge(
    db: Database, run: Run, family: Family, remote: Remote, snapshot: Snapshot, wanted: MergeMethod | None
) -> Move | Wait:
    pull, branch, forge = snapshot.pull, run.branch or "", remote.forge
    if snapshot.mergeability is Mergeability.BLOCKED:
        return held_by(await forge.rules(pull.base_branch), snapshot)
    await remote.mirror.refresh()
    heads = await remote.mirror.heads(pull.base_branch, branch)
    if heads.get(branch) != pull.head_sha or pull.base_branch not in heads:
        return Wait()  # the host's API lags behind its git
    if files := ci_files(await remote.mirror.changed(f"{heads[pull.base_branch]}...{pull.head_sha}")):
        return _held(f"It changes CI files ({', '.join(files)}), so a person must merge it.")
    rules = await forge.rules(pull.base_branch)
    if not (method := next((each for each in rules.methods if wanted in (None, each)), None)):
        return _held(
            f"The host does not allow {wanted or 'squash, merge or rebase'} as a way to merge. "
            "Allow it there, change the repo's mergeMethod, or merge it yourself."
        )
    if await forge.snapshot(pull.number) != snapshot:
        return Wait()  # a review or a check came in during the fetch
    if not is_unchanged(await runs.find(db, run.id), run) or await reviews.family(db, run) != family:
        return Wait()
    try:
        return await _merge_or_update(remote, snapshot, method)
    except MergeRefused as refusal:
        if isinstance(refusal, NotYet) or await forge.snapshot(pull.number) != snapshot:
            return Wait()
        return held_by(rules, snapshot, str(refusal))


async def _merge_or_update(remote: Remote, snapshot: Snapshot, method: MergeMethod) -> Move | Wait:
    pull = snapshot.pull
    if snapshot.mergeability is not Mergeability.BEHIND:
        try:
            await remote.forge.merge(pull.number, pull.head_sha, method)
            return Move(State.COMPLETED, "auto_merged")
        except Behind:
            pass  # Gitea says so only when it is asked to merge
    await remote.forge.update_branch(pull.number, pull.head_sha)
    return Wait()


def _held(message: str) -> Move:
    return ask_a_person(Attention.MERGE_HELD, message)
