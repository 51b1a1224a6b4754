"""A repo task's subtasks. Each is a task of its own, on its own branch."""

from typing import Annotated, Literal
from uuid import UUID

from sqlalchemy import select

from optio.db.database import Queries, Transaction
from optio.db.tables import Run
from optio.domain.agents import AgentChoice, AgentName
from optio.domain.errors import NotApplicable
from optio.domain.runs import ENDED, WORKING, Move, State, TaskType
from optio.domain.values import AnyCase, Name, Priority, Prompt, Record, ShellScript
from optio.services.runs import tasks


class NewSubtask(Record):
    title: Name
    prompt: Prompt
    task_type: Annotated[Literal[TaskType.CHILD, TaskType.STEP], AnyCase] = TaskType.CHILD
    """A step waits until the step before it has completed."""
    blocks_parent: bool = False
    """The parent is not merged automatically until this has completed."""
    agent_type: AgentChoice | None = None
    command: ShellScript | None = None
    priority: Priority | None = None
    auto_queue: bool = True
    """Otherwise it stays `pending` until it is retried."""


class Step(Record):
    id: UUID
    title: str
    state: State
    subtask_order: int


class Pipeline(Record):
    total_steps: int
    completed_steps: int
    failed_steps: int
    running_steps: int
    current_step_index: int
    current_step_title: str
    steps: list[Step]


class Blockers(Record):
    all_complete: bool
    total: int
    pending: int
    running: int
    completed: int
    failed: int


async def of(db: Queries, parent: Run) -> list[Run]:
    return await db.all(select(Run).where(Run.parent_task_id == parent.id).order_by(Run.subtask_order))


async def add(tx: Transaction, parent: Run, user_id: UUID | None, new: NewSubtask) -> Run:
    """`parent` is locked."""
    if not parent.repo_url:
        raise NotApplicable("Only a repo task has subtasks.")
    siblings = await of(tx, parent)
    agent_type = new.agent_type or (AgentName.COMMAND if new.command else parent.agent_type)
    steps = [sibling.id for sibling in siblings if sibling.task_type is TaskType.STEP]
    inherited = vars(parent.options) | ({} if agent_type is parent.agent_type else {"model": None})
    task = tasks.NewRepoTask(
        **inherited | {"command": new.command or parent.options.command},
        repo_url=parent.repo_url,
        repo_branch=parent.repo_branch,
        title=new.title,
        prompt=new.prompt,
        agent_type=agent_type,
        priority=new.priority or max(1, parent.priority - 1),
        max_retries=parent.max_retries,
        depends_on=steps[-1:] if new.task_type is TaskType.STEP else [],
    )
    return await tasks.submit(
        tx,
        parent.workspace_id,
        user_id,
        task,
        Move(State.QUEUED, "subtask_queued") if new.auto_queue else None,
        parent_task_id=parent.id,
        task_type=new.task_type,
        subtask_order=len(siblings),
        blocks_parent=new.blocks_parent,
    )


def holds_merge(run: Run) -> bool:
    """A review is left out, because it speaks only for one commit."""
    return run.blocks_parent and run.task_type is not TaskType.REVIEW


async def blockers(db: Queries, parent: Run) -> Blockers:
    states = [run.state for run in await of(db, parent) if holds_merge(run)]
    completed, running, failed = _tally(states)
    return Blockers(
        all_complete=completed == len(states),
        total=len(states),
        pending=len(states) - completed - running - failed,
        running=running,
        completed=completed,
        failed=failed,
    )


async def pipeline(db: Queries, parent: Run) -> Pipeline | None:
    steps = [Step.model_validate(run) for run in await of(db, parent) if run.task_type is TaskType.STEP]
    if not steps:
        return None
    completed, running, failed = _tally([step.state for step in steps])
    current = next((step for step in steps if step.state is not State.COMPLETED), steps[-1])
    return Pipeline(
        total_steps=len(steps),
        completed_steps=completed,
        failed_steps=failed,
        running_steps=running,
        current_step_index=steps.index(current) + 1,
        current_step_title=current.title,
        steps=steps,
    )


def _tally(states: list[State]) -> tuple[int, int, int]:
    """Completed, running, and failed or cancelled."""
    completed = states.count(State.COMPLETED)
    return (
        completed,
        sum(state in WORKING for state in states),
        sum(state in ENDED for state in states) - completed,
    )
