"""How the pages say things: the templates' filters."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from optio.db.tables import Definition, Run
from optio.domain.addresses import repo_name
from optio.domain.cron import in_words
from optio.domain.definitions import DefinitionType
from optio.domain.runs import Kind
from optio.domain.text import to_the_cent
from optio.domain.values import instant

_WORDS = {
    "waiting_on_deps": "Waiting",
    "provisioning": "Setting up",
    "pr_opened": "PR open",
    "repo-task": "Repo Task",
    "repo-blueprint": "Repo Task",
    "workflow-run": "Standalone Task",
    "standalone": "Standalone Task",
    "app-task": "App Task",
    "claude-code": "Claude Code",
    "github": "GitHub",
    "opencode": "OpenCode",
    "plan_review": "Plan to approve",
    "completed_without_pr": "No change made",
    "sandbox_lost": "Interrupted",
    "ci_failing": "Checks failing",
    "review_changes_requested": "Changes requested",
    "task_submitted": "Submitted",
    "task_config": "Started from its definition",
    "worker_pickup": "Picked up",
    "worktree_created": "Agent started",
    "agent_success": "Agent finished",
    "agent_failure": "Agent failed",
    "pr_detected": "Pull request opened",
    "auto_merged": "Merged automatically",
    "user_cancel": "Cancelled",
    "user_retry": "Retried",
    "user_resume": "Resumed",
    "user_message": "Message sent",
    "user_interrupt": "Urgent message sent",
    "user_message_resume": "Resumed by a message",
    "app_task_start": "Started from an app",
    "agent_blocked": "Needs an answer",
    "in_review": "Ready for review",
    "user_reply": "Answered",
    "force_redo": "Started over",
}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def label(name: str) -> str:
    if name.startswith("pr_") and name not in _WORDS:
        return f"PR {name[3:].replace('_', ' ')}"
    if name.startswith("auto_resume_"):
        return f"Resumed: {label(name.removeprefix('auto_resume_')).lower()}"
    return _WORDS.get(name) or name.replace("_", " ").capitalize()


def span(seconds: float, units: int = 2) -> str:
    parts: list[str] = []
    left = int(max(seconds, 0))
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:units]) or "<1s"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    if seconds < -1:
        return f"in {span(-seconds)}"
    if seconds > 30 * 86400:
        return f"{time.day} {time:%b %Y}"
    return f"{span(seconds, 1)} ago" if seconds >= 60 else "just now"


def worked(run: Run) -> str:
    """From its start to its end, or until now."""
    if not run.started_at:
        return ""
    return span(((run.completed_at or datetime.now(UTC)) - run.started_at).total_seconds())


def usd(amount: Decimal | None) -> str:
    return "" if amount is None else to_the_cent(amount)


def compact(count: int) -> str:
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + suffix
    return str(count)


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def web_url(url: str | None) -> str:
    """For links whose address came from outside, and so might be a script."""
    return url if url and url.startswith(("https://", "http://")) else "#"


def run_path(run: Run) -> str:
    if run.kind is Kind.STANDALONE_RUN and run.definition_id:
        return f"/jobs/{run.definition_id}/runs/{run.id}"
    return f"/tasks/{run.id}"


def definition_path(definition: Definition) -> str:
    return f"/{'jobs' if definition.type is DefinitionType.STANDALONE else 'tasks'}/{definition.id}"


_ALL = (
    label,
    span,
    ago,
    worked,
    usd,
    compact,
    pretty,
    repo_name,
    web_url,
    run_path,
    definition_path,
    instant,
    in_words,
)
FILTERS: dict[str, Callable[..., Any]] = {function.__name__: function for function in _ALL}
