"""What outgoing webhooks are told when a task needs a person, fails or merges."""

from datetime import timedelta
from enum import StrEnum
from html import escape
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from optio.domain.runs import Move, State
from optio.domain.text import cut, first_line
from optio.domain.values import AnyCase, Instant, Name, Record

GIVE_UP_AFTER = timedelta(days=1)


class Occasion(StrEnum):
    NEEDS_ATTENTION = "task.needs_attention"
    FAILED = "task.failed"
    MERGED = "task.merged"


class Preferences(Record):
    name: Name
    events: frozenset[Annotated[Occasion, AnyCase]] = Field(frozenset(Occasion), min_length=1)
    format: Annotated[Literal["json", "slack"], AnyCase] = "json"
    allow_internal: bool = False
    """Let it reach private and loopback addresses."""


class Subject(Record):
    id: UUID
    type: str
    title: str
    repo_url: str | None
    pr_url: str | None
    attention_reason: str | None
    error_message: str | None
    url: str | None = None


class Announcement(Record):
    id: UUID
    """The same in every try, so that a receiver can drop repeats."""
    event: Occasion
    created_at: Instant
    task: Subject


def occasion_of(move: Move, *, is_merged: bool) -> Occasion | None:
    if move.to is State.COMPLETED:
        return Occasion.MERGED if is_merged else None
    return {State.NEEDS_ATTENTION: Occasion.NEEDS_ATTENTION, State.FAILED: Occasion.FAILED}.get(move.to)


def for_slack(announcement: Announcement) -> dict[str, object]:
    """Escaped, so that no agent's words can mention a channel or disguise a link."""
    task = announcement.task
    what = {Occasion.NEEDS_ATTENTION: "Needs a person", Occasion.FAILED: "Failed", Occasion.MERGED: "Merged"}
    heading = f"{what[announcement.event]}: {first_line(task.title, 200)}"
    lines = [heading, cut(task.error_message or "", 1000), task.url, task.pr_url]
    text = escape("\n".join(filter(None, lines)), quote=False)
    return {"text": text, "mrkdwn": False, "unfurl_links": False}


def pause_after(tries: int) -> timedelta:
    return timedelta(seconds=min(2 ** (tries - 1), 3600))
