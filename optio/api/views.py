"""Runs, their logs and their events, as the API shows them."""

from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import AliasPath, Field

from optio.db.tables import Log, Run
from optio.domain.agents import AgentName
from optio.domain.pulls import PullState
from optio.domain.runs import Kind, State
from optio.domain.values import Instant, Money, Record, instant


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

    state: State
    attempt: int
    retry_count: int
    attention_reason: str | None
    error_message: str | None
    result_summary: str | None
    container_id: UUID | None = Field(validation_alias="sandbox_id")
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

    last_message_at: Instant | None = None
    parent_task_id: UUID | None = None
    task_type: str = "coding"
    subtask_order: int = 0
    blocks_parent: bool = False
    ignore_off_peak: Literal[False] = False
    workflow_run_id: None = None


def task_view(run: Run) -> Task:
    # A mapping, because a row takes far longer to say that it lacks an attribute.
    columns = run._asdict()  # type: ignore[attr-defined]
    derived = {"options": vars(run.options), "is_stalled": run.activity_substate == "stalled"}
    return Task.model_validate(columns | derived)


class OneTask(Record):
    task: Task


class StallInfo(Record):
    is_stalled: bool
    silent_for_ms: int
    threshold_ms: int
    last_log_summary: str | None = None


def stall_info(run: Run, threshold_ms: int, last_entry: Log | None) -> StallInfo:
    heard = max(filter(None, [run.started_at, last_entry and last_entry.timestamp]), default=run.updated_at)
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


def log_line(entry: Log) -> dict[str, Any]:
    return {
        "id": UUID(int=entry.run_id.int ^ entry.seq),
        "taskId": entry.run_id,
        "seq": entry.seq,
        "stream": "stdout",
        "content": entry.content,
        "logType": entry.log_type,
        "metadata": entry.details,
        "workflowRunId": None,
        "prReviewRunId": None,
        "timestamp": instant(entry.timestamp),
    }


class Author(Record):
    id: UUID
    display_name: str
    avatar_url: None = None


class TaskEvent(Record):
    id: UUID
    task_id: UUID = Field(validation_alias="run_id")
    from_state: State | None
    to_state: State
    trigger: str
    message: str | None
    user_id: UUID | None
    created_at: Instant
    user: Author | None = Field(None, exclude_if=lambda user: user is None)
