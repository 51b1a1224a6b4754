"""From a review's successful turn to its verdict on the pull request."""

from optio.db import runs
from optio.db.database import Database
from optio.db.tables import Run, Turn
from optio.domain.errors import Curable, TooLarge
from optio.domain.reviews import MAX_VERDICT_BYTES, read_opinion
from optio.domain.turns import Outcome, curable
from optio.services.execution.desk import Desk
from optio.services.execution.worktrees import verdict_file
from optio.services.pulls.hosts import Hosts


async def collect(db: Database, desk: Desk) -> Outcome | None:
    assert desk.run.assessment
    try:
        written = await desk.runner.read_file(verdict_file(desk), MAX_VERDICT_BYTES)
        opinion = read_opinion((written or b"").decode(errors="replace"), desk.redact)
    except (Curable, TooLarge) as error:
        return curable(str(error))
    async with db.autocommit() as tx:
        await runs.amend(tx, desk.run, assessment=desk.run.assessment.model_copy(update={"opinion": opinion}))
    return None


async def post(hosts: Hosts, turn: Turn, run: Run) -> None:
    assert run.assessment
    assert run.assessment.opinion
    forge, subject = (await hosts.of(run)).forge, run.assessment
    await forge.post_review(subject.pull_number, subject.head_sha, run.assessment.opinion, str(turn.id))
