"""Runs, their logs and their events, as the API shows them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar
from uuid import UUID

from pydantic import AliasPath, ConfigDict, Field

from optio.db.database import Queries
from optio.db.tables import Definition, Log, Run
from optio.domain.agents import AgentName
from optio.domain.definitions import DefinitionType
from optio.domain.pulls import PullState
from optio.domain.runs import Kind, State, TaskType
from optio.domain.sandboxes import pod_name
from optio.domain.values import Instant, Money, Record, instant
from optio.services.accounts import members
from optio.services.runs.progress import Summary


class Ok(Record):
    ok: Literal[True] = True


class Task(Record):
    type: Kind = Field(validation_alias="kind")
    id: UUID
    title: str
    prompt: str
    repo_url: str | None
    repo_branch: str | None
    """The base. Null until the host has said which branch is its default."""
    branch: str | None
    agent_type: AgentName
    command: str | None = Field(None, validation_alias=AliasPath("options", "command"))
    model: str | None = Field(None, validation_alias=AliasPath("options", "model"))
    auto_merge: bool | None = Field(None, validation_alias=AliasPath("options", "auto_merge"))
    priority: int
    max_retries: int
    budget_usd: Money | None
    metadata: dict[str, Any] | None = Field(validation_alias="labels")
    ticket_source: str | None
    ticket_external_id: str | None
    created_by: UUID | None
    workspace_id: UUID
    definition_id: UUID | None
    trigger_id: UUID | None
    params: dict[str, Any] | None

    state: State
    attempt: int
    retry_count: int
    attention_reason: str | None
    error_message: str | None
    result_summary: str | None
    container_id: str | None = Field(validation_alias="pod_name")
    last_pod_id: UUID | None = Field(validation_alias="sandbox_id")
    session_id: str | None
    worktree_state: str | None
    activity_substate: str
    is_stalled: bool = False

    pr_url: str | None
    pr_number: int | None
    pr_state: PullState | None
    pr_checks_status: str | None
    pr_review_status: str | None
    pr_review_comments: str | None

    cost_usd: Money | None
    input_tokens: int | None
    output_tokens: int | None
    model_used: str | None

    created_at: Instant
    updated_at: Instant
    started_at: Instant | None
    last_activity_at: Instant | None
    completed_at: Instant | None

    last_message_at: Instant | None
    parent_task_id: UUID | None
    task_type: TaskType
    subtask_order: int
    blocks_parent: bool
    ignore_off_peak: Literal[False] = False
    workflow_run_id: None = None

    # The original's names for the same things on a standalone task's run.
    workflow_id: UUID | None = Field(validation_alias="definition_id")
    pod_name: str | None
    finished_at: Instant | None = Field(validation_alias="completed_at")
    output: dict[str, str | None] | None


def task_view(run: Run) -> Task:
    # A mapping, because a row takes far longer to say that it lacks an attribute.
    columns = run._asdict()  # type: ignore[attr-defined]
    derived = {
        "options": vars(run.options),
        "pod_name": run.sandbox_id and pod_name(run.sandbox_id),
        "is_stalled": run.activity_substate == "stalled",
        "output": {"summary": run.result_summary} if run.state is State.COMPLETED else None,
    }
    return Task.model_validate(columns | derived)


class OneTask(Record):
    task: Task


class OneRun(Record):
    run: Task


class DefinitionView(Record):
    """With every field that it was made with, and when read singly, a summary of its runs."""

    model_config = ConfigDict(extra="allow")
    type: DefinitionType
    id: UUID
    name: str
    workspace_id: UUID
    created_by: UUID | None
    created_at: Instant
    updated_at: Instant


def definition_view(definition: Definition, summary: Summary | None = None) -> DefinitionView:
    fields = {"title": definition.name} | definition.settings.model_dump(mode="json")
    if definition.type is DefinitionType.STANDALONE:
        fields |= {"promptTemplate": fields["prompt"], "agentRuntime": fields["agentType"]}
    own = {name: getattr(definition, name) for name in DefinitionView.model_fields}
    return DefinitionView(**fields | own | (summary.model_dump(mode="json") if summary else {}))


AnyTask = Task | DefinitionView


def any_view(row: Any) -> AnyTask:
    return task_view(row) if "state" in row._fields else definition_view(row)


class StallInfo(Record):
    is_stalled: bool
    silent_for_ms: int
    threshold_ms: int
    last_log_summary: str | None = None


def stall_info(run: Run, threshold_ms: int, last_entry: Log | None) -> StallInfo:
    started = run.started_at or run.updated_at
    heard = max(started, last_entry.timestamp) if last_entry else started
    silent_ms = max(0, round((datetime.now(UTC) - heard).total_seconds() * 1000))
    is_stalled = silent_ms >= threshold_ms
    summary = last_entry.content[:120] if is_stalled and last_entry else None
    return StallInfo(
        is_stalled=is_stalled, silent_for_ms=silent_ms, threshold_ms=threshold_ms, last_log_summary=summary
    )


class LogLine(Record):
    """Describes what `log_line` makes. Logs are too long to pay for a model per line."""

    id: UUID
    task_id: UUID
    seq: int
    stream: Literal["stdout"]
    content: str
    log_type: str
    metadata: dict[str, Any] | None
    timestamp: Instant


def log_line(entry: Log, kind: Kind) -> dict[str, Any]:
    return {
        "id": UUID(int=entry.run_id.int ^ entry.seq),
        "taskId": entry.run_id,
        "seq": entry.seq,
        "stream": "stdout",
        "content": entry.content,
        "logType": entry.log_type,
        "metadata": entry.details,
        "workflowRunId": entry.run_id if kind is Kind.STANDALONE_RUN else None,
        "prReviewRunId": None,
        "timestamp": instant(entry.timestamp),
    }


class Author(Record):
    id: UUID
    display_name: str
    avatar_url: None = None


class Authored(Record):
    id: UUID
    task_id: UUID = Field(validation_alias="run_id")
    user_id: UUID | None
    created_at: Instant
    user: Author | None = Field(None, exclude_if=lambda user: user is None)


AuthoredT = TypeVar("AuthoredT", bound=Authored)


async def with_authors(db: Queries, view: type[AuthoredT], rows: Sequence[object]) -> list[AuthoredT]:
    views = [view.model_validate(row) for row in rows]
    users = await members.users(db, {item.user_id for item in views})
    for item in views:
        item.user = Author.model_validate(users[item.user_id]) if item.user_id in users else None
    return views


class TaskEvent(Authored):
    from_state: State | None
    to_state: State
    trigger: str
    message: str | None
