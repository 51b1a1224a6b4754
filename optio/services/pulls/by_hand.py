"""A person looks at one pull request, and merges it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from optio.db import outbox
from optio.db.tables import Run
from optio.domain import pull_standing
from optio.domain.access import Caller
from optio.domain.errors import Curable, Invalid
from optio.domain.issues import parse_pull
from optio.domain.pull_standing import Family, OwnReview
from optio.domain.pulls import CheckState, Mergeability, MergeMethod, PullState, Snapshot
from optio.domain.repos import RepoSettings
from optio.domain.runs import WATCHED
from optio.domain.values import AnyCase, Record
from optio.forges.base import Forge
from optio.services.accounts.secrets import Reach
from optio.services.core import Core
from optio.services.pulls import repos, reviews


class PullStatus(Record):
    checks_status: str
    review_status: str
    mergeable: bool | None
    """Whether it is free of conflicts. Null while the host does not say."""
    pr_state: PullState
    head_sha: str


class MergeWish(Record):
    pr_url: str = Field(max_length=1000)
    merge_method: Annotated[MergeMethod, AnyCase]
    head_sha: Annotated[str, AnyCase] | None = None
    """The commit that you looked at. If the head has moved since, nothing is merged."""


@dataclass(frozen=True)
class _Found:
    forge: Forge
    snapshot: Snapshot
    settings: RepoSettings
    tasks: list[Run]
    review: OwnReview | None
    """The review agent's, of the head."""


async def status(core: Core, caller: Caller, pr_url: str) -> PullStatus:
    snapshot = (found := await _find(core, caller, pr_url)).snapshot
    mergeability = snapshot.mergeability
    return PullStatus(
        checks_status=pull_standing.checks_status(snapshot),
        review_status=pull_standing.review_status(snapshot, found.review),
        mergeable=None if mergeability is Mergeability.UNKNOWN else mergeability is not Mergeability.CONFLICT,
        pr_state=snapshot.pull.state,
        head_sha=snapshot.pull.head_sha,
    )


async def merge(core: Core, caller: Caller, wish: MergeWish) -> None:
    """The host is given the commit that was checked here, so a push in between is never merged."""
    found = await _find(core, caller, wish.pr_url)
    pull = found.snapshot.pull
    if wish.head_sha not in (None, pull.head_sha):
        raise Invalid(f"The pull request's head is now {pull.head_sha}. Look at it again before you merge.")
    if pull.state is not PullState.MERGED:
        if obstacle := _obstacle(found.snapshot, found.settings, found.review):
            raise Invalid(f"Optio will not merge it: {obstacle}. To merge regardless, use the host's page.")
        try:
            await found.forge.merge(pull.number, pull.head_sha, wish.merge_method)
        except Curable:
            if (await found.forge.snapshot(pull.number)).pull.state is not PullState.MERGED:
                raise
    async with core.db.transaction() as tx:
        for run in found.tasks:
            if run.state in WATCHED:
                await outbox.add(tx, run.id, run.attempt)


def _obstacle(snapshot: Snapshot, settings: RepoSettings, review: OwnReview | None) -> str | None:
    if snapshot.pull.state is PullState.CLOSED:
        return "it is closed"
    unpassed = [check.name for check in snapshot.checks if check.state is not CheckState.PASSED]
    if unpassed := unpassed + pull_standing.unreported(snapshot, settings.required_checks):
        return f"these checks have not passed: {', '.join(unpassed)}"
    if requests := pull_standing.change_requests(snapshot):
        return f"{', '.join(review.author for review in requests)} asked for changes"
    if review and review.is_under_way:
        return "the review agent has not finished"
    if review and review.objects:
        return "the review agent asked for changes"
    return None


async def _find(core: Core, caller: Caller, pr_url: str) -> _Found:
    url, number = parse_pull(pr_url)
    lane = repos.lane_of(caller.workspace_id, url)
    repo = await repos.find(core.db, caller.workspace_id, url)
    own = select(Run).where(Run.workspace_id == caller.workspace_id, Run.lane == lane)
    tasks = await core.db.all(own.where(Run.pr_number == number, Run.pr_state == PullState.OPEN))
    family = await reviews.family(core.db, tasks[0]) if tasks else Family()
    if not (platform := repo.git_platform if repo else tasks[0].git_platform if tasks else None):
        raise Invalid(f"{url} is not one of this workspace's repos. Have an admin add it.")
    settings = repo.settings if repo else RepoSettings()
    forge = (await core.hosts.open(Reach(caller.workspace_id, caller.user_id, url), platform)).forge
    snapshot = pull_standing.trusting(await forge.snapshot(number), settings.trusted_bots)
    return _Found(forge, snapshot, settings, tasks, family.review_of(snapshot.pull.head_sha))
