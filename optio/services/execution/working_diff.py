"""The diff of a worktree whose agent is at work. The worker that follows the turn takes it when asked."""

import asyncio
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from uuid import UUID, uuid4

from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert

from optio.db import feed, turns
from optio.db.database import Database, Transaction, Unavailable
from optio.db.tables import Turn, WorkingDiff
from optio.domain.errors import OptioError
from optio.kit.background import meanwhile
from optio.services.execution.desk import Desk

MAX_PATCH_BYTES = 500_000
_GIT_TIMEOUT_S = 30
_MIN_GAP_S = 0.5
_TIMES_ASKED = 5


async def ask(db: Database, run_id: UUID) -> WorkingDiff | None:
    """A new one, or the last if none comes in time. None unless the agent is at work."""
    with db.feed.listen(feed.about("diff", run_id)) as listener:
        for _ in range(_TIMES_ASKED):  # the worker may not be listening yet
            turn = await turns.live_of(db, run_id)
            if not turn or not turn.started_at or turn.finished_at or turn.stopped:
                return None
            db.hint(feed.about("diff-wanted", turn_id := turn.id))
            if await listener.wait(1):
                break
    return await db.first(select(WorkingDiff).where(WorkingDiff.turn_id == turn_id))


async def forget(tx: Transaction, turn: Turn) -> None:
    await tx.execute(delete(WorkingDiff).where(WorkingDiff.turn_id == turn.id))


def on_offer(db: Database, desk: Desk) -> AbstractContextManager[None]:
    return meanwhile(_answer(db, replace(desk, script_timeout_s=_GIT_TIMEOUT_S)))


async def _answer(db: Database, desk: Desk) -> None:
    with db.feed.listen(feed.about("diff-wanted", desk.turn.id)) as listener:
        while True:
            if await listener.wait(3600):
                with suppress(OptioError, Unavailable):  # whoever asked makes do with the last one
                    await _take(db, desk)
                db.feed.publish([feed.about("diff", desk.run.id)])
                await asyncio.sleep(_MIN_GAP_S)


async def _take(db: Database, desk: Desk) -> None:
    path, limit = f"{desk.home}/working.patch", MAX_PATCH_BYTES + 1
    env = {"PATCH": path, "BASE": desk.run.repo_branch or "", "MAX_BYTES": str(limit)}
    if (await desk.script("diff", env, step=f"diff-{uuid4()}", lock=path)).code:
        return
    patch = await desk.runner.read_file(path, limit) or b""
    if is_cut := len(patch) == limit:
        patch = patch[: patch.rfind(b"\n") + 1]  # half a secret would not be recognised
    taken = {"patch": desk.redact(patch.decode(errors="replace")), "is_cut": is_cut}
    store = insert(WorkingDiff).values(turn_id=desk.turn.id, **taken)
    await db.execute(store.on_conflict_do_update(index_elements=[WorkingDiff.turn_id], set_=taken))
