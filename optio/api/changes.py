"""What a repo task has changed, and what its checks and reviewers say."""

from uuid import UUID

from optio.api.requests import Services, Viewer, router
from optio.db import runs
from optio.domain.pulls import CheckState, Verdict
from optio.domain.values import Record
from optio.services.pulls import changes

routes = router("/api/tasks/{task_id}", "Tasks")


class CheckView(Record):
    name: str
    state: CheckState
    url: str | None


class ReviewView(Record):
    author: str
    verdict: Verdict
    body: str


class Verdicts(Record):
    checks: list[CheckView]
    reviews: list[ReviewView]


@routes.get("/diff")
async def diff(core: Services, caller: Viewer, task_id: UUID) -> changes.Diff:
    """Against its base: the files as they are while its agent works, and otherwise what it has pushed."""
    run = await runs.get(core.db, task_id, caller.workspace_id)
    return await changes.diff(core, run)


@routes.get("/checks")
async def checks(core: Services, caller: Viewer, task_id: UUID) -> Verdicts:
    """Each check and review of its pull request, read from the host now."""
    run = await runs.get(core.db, task_id, caller.workspace_id)
    if not run.pr_number:
        return Verdicts(checks=[], reviews=[])
    return Verdicts.model_validate(await (await core.hosts.of(run)).forge.snapshot(run.pr_number))
