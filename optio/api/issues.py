"""Issues and pull requests on the git hosts."""

from typing import Annotated
from uuid import UUID

from fastapi import Query

from optio.api.requests import Member, Services, Start, Viewer, router
from optio.api.views import OneTask, task_view
from optio.db.database import Transaction
from optio.domain.encoding import Json
from optio.domain.issues import IssueFilter
from optio.domain.values import AnyCase, Record
from optio.services.pulls import assigning, browsing, by_hand

routes = router("/api", "Issues")

OfRepo = Annotated[UUID | None, Query(alias="repoId")]


class Merged(Record):
    merged: bool = True


@routes.get("/issues")
async def list_issues(
    core: Services, caller: Viewer, repo_id: OfRepo = None, state: Annotated[IssueFilter, AnyCase] = "open"
) -> browsing.IssueList:
    """Up to 50 of each repo. Those without a task come first, then the latest updated."""
    return await browsing.issues(core, caller, repo_id, state)


@routes.post("/issues/assign", status_code=201, responses={201: {"model": OneTask}})
async def assign_issue(core: Services, start: Start, wish: assigning.IssueAssignment) -> Json:
    """Queue a task for an issue, which then gets a label and a comment. 409 while it has a task at work."""
    draft = await assigning.prepare(core, start.caller, wish)

    async def work(tx: Transaction) -> OneTask:
        return OneTask(task=task_view(await assigning.hand_over(tx, start.caller, draft)))

    return await start(work)


@routes.get("/pull-requests")
async def list_pulls(core: Services, caller: Viewer, repo_id: OfRepo = None) -> browsing.PullList:
    """Up to 50 open ones of each repo, the latest updated first."""
    return await browsing.pulls(core, caller, repo_id)


@routes.get("/pull-requests/status")
async def pull_status(
    core: Services, caller: Viewer, pr_url: Annotated[str, Query(alias="prUrl", max_length=1000)]
) -> by_hand.PullStatus:
    return await by_hand.status(core, caller, pr_url)


@routes.post("/pull-requests/merge")
async def merge_pull(core: Services, caller: Member, wish: by_hand.MergeWish) -> Merged:
    """Refused while a check has not passed, or a change request stands."""
    await by_hand.merge(core, caller, wish)
    return Merged()
