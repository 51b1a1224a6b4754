"""The review agent: a subtask that judges one commit of its parent's pull request."""

from uuid import UUID

from sqlalchemy import select

from optio.db.database import Queries, Transaction
from optio.db.tables import PromptTemplate, Run
from optio.domain.errors import Conflict, Invalid
from optio.domain.pull_standing import Family, OwnReview
from optio.domain.pulls import PullState
from optio.domain.reviews import TEMPLATE, Assessment, context
from optio.domain.runs import STOPPED_SHORT, WATCHED, Move, State, TaskType
from optio.domain.text import first_line
from optio.services.automation.templates import DEFAULT_NAMES, TemplateKind
from optio.services.pulls import repos
from optio.services.runs import subtasks, tasks

PRIORITY = 10
"""Ahead of new work, since a pull request waits for it."""


async def default_template(db: Queries, workspace_id: UUID) -> str:
    stored = select(PromptTemplate.template).where(
        PromptTemplate.workspace_id == workspace_id, PromptTemplate.name == DEFAULT_NAMES[TemplateKind.REVIEW]
    )
    return await db.value(stored) or TEMPLATE


async def family(db: Queries, parent: Run) -> Family:
    own = await subtasks.of(db, parent)
    holding = [run for run in own if subtasks.holds_merge(run) and run.state is not State.COMPLETED]
    latest = next(reversed(_of_pull(own, parent)), None)
    return Family(
        review=_as_seen(latest) if latest else None,
        unfinished=tuple(run.title for run in holding if run.state not in STOPPED_SHORT),
        stopped=tuple(run.title for run in holding if run.state in STOPPED_SHORT),
    )


def _of_pull(own: list[Run], parent: Run) -> list[Run]:
    return [run for run in own if run.assessment and run.assessment.pull_number == parent.pr_number]


def _as_seen(review: Run) -> OwnReview:
    assert review.assessment
    failure = (review.error_message or "It was cancelled.") if review.state in STOPPED_SHORT else None
    opinion = review.assessment.opinion if review.state is State.COMPLETED else None
    return OwnReview(review.id, review.assessment.head_sha, opinion, failure)


async def request(tx: Transaction, parent: Run, user_id: UUID) -> Run:
    """For a person. `parent` is locked."""
    if parent.pr_state is not PullState.OPEN or not parent.pr_memory:
        raise Invalid("The task has no open pull request to review.")
    if parent.state not in WATCHED:
        raise Conflict(f"The task is {parent.state}, so its pull request is not ready for a review.")
    head_sha, last = parent.pr_memory.head_sha, (await family(tx, parent)).review
    if last and last.head_sha == head_sha and last.is_under_way:
        raise Conflict("This commit is being reviewed already.")
    return await _start(tx, parent, head_sha, user_id)


async def start_unless_begun(tx: Transaction, parent: Run, head_sha: str) -> None:
    if not (await family(tx, parent)).review_of(head_sha):
        await _start(tx, parent, head_sha, parent.created_by)


async def _start(tx: Transaction, parent: Run, head_sha: str, user_id: UUID | None) -> Run:
    """In place of any review that has not finished. `parent` is locked."""
    assert parent.repo_url
    assert parent.pr_number
    repo = await repos.settings_of(tx, parent)
    repo.require_reviewer()
    await tasks.cancel_reviews(tx, parent)
    own = await subtasks.of(tx, parent)
    opinions = [run.assessment.opinion for run in _of_pull(own, parent) if run.assessment]
    earlier = next(filter(None, reversed(opinions)), None)
    review = tasks.NewRepoTask(
        repo_url=parent.repo_url,
        repo_branch=parent.repo_branch,
        title=first_line(f"Review: {parent.title}", 200),
        prompt=context(parent.title, parent.prompt, parent.pr_url or "", earlier),
        agent_type=repo.effective_review_agent_type,
        model=repo.effective_review_model,
        command=repo.review_command,
        max_turns=repo.review_turns,
        priority=PRIORITY,
        max_retries=1,
        budget_usd=parent.budget_usd,
    )
    return await tasks.submit(
        tx,
        parent.workspace_id,
        user_id,
        review,
        Move(State.QUEUED, "review_requested"),
        parent_task_id=parent.id,
        task_type=TaskType.REVIEW,
        subtask_order=len(own),
        blocks_parent=True,
        branch=parent.branch,
        assessment=Assessment(pull_number=parent.pr_number, head_sha=head_sha),
    )
