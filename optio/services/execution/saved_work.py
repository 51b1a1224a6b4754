"""Carrying a conversation and unpushed work from one turn to the next, which may be in another sandbox."""

from sqlalchemy import delete, insert, select

from optio.agent_types import AGENT_TYPES
from optio.db import runs
from optio.db.database import Database
from optio.db.tables import SavedWork
from optio.domain.errors import Incurable, TooLarge
from optio.services.execution.desk import Desk

MAX_BYTES = 256 << 20


async def save(db: Database, desk: Desk) -> None:
    run, archive = desk.run, f"{desk.home}/saved.tar.gz"
    env = {
        "ARCHIVE": archive,
        "KEEP": " ".join(["pull-request.md", *AGENT_TYPES[run.agent_type].conversation_paths]),
        "HAS_WORKTREE": "yes" if run.repo_url else "",
        "BASE": run.repo_branch or "",
    }
    if (said := await desk.script("save", env, despite_stop=True)).code:
        raise Incurable(f"Its unpushed work could not be saved: {said.text}")
    try:
        packed = await desk.runner.read_file(archive, MAX_BYTES)
    except TooLarge:
        raise Incurable(f"Its unpushed work is over {MAX_BYTES >> 20} MB, and could not be saved.") from None
    async with db.transaction() as tx:
        current = await runs.find(tx, run.id, lock=True)
        if current and current.attempt == desk.turn.attempt:
            await tx.execute(delete(SavedWork).where(SavedWork.run_id == run.id))
            await runs.amend(tx, current, session_id=desk.turn.report.conversation or current.session_id)
            if packed:
                await tx.execute(insert(SavedWork), {"run_id": run.id, "archive": packed})


async def restore(db: Database, desk: Desk) -> None:
    packed = await db.value(select(SavedWork.archive).where(SavedWork.run_id == desk.run.id))
    if packed:
        archive = f"{desk.home}/restored.tar.gz"
        await desk.runner.write_file(archive, packed)
        if (said := await desk.script("restore", {"ARCHIVE": archive})).code:
            raise Incurable(f"The saved work could not be restored. Retry to start without it. {said.text}")
