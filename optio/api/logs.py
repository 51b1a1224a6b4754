"""Reading and exporting a run's log. Answers are streamed, so a long log takes little memory."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from optio.api.requests import Services, Viewer, router
from optio.api.views import LogLine, log_line, task_view
from optio.db import logs, runs
from optio.db.tables import Log, Run
from optio.domain.encoding import to_json
from optio.domain.text import plain
from optio.domain.values import AnyCase, Record, instant
from optio.services.runs import streams

routes = router("/api/tasks", "Logs")

Pages = AsyncIterator[list[Log]]
_META = {
    "title",
    "repo_url",
    "state",
    "agent_type",
    "pr_url",
    "cost_usd",
    "created_at",
    "started_at",
    "completed_at",
}


class Filter(Record):
    search: str | None = None
    """Part of the content, in any case."""
    log_type: Annotated[str, AnyCase] | None = None
    type: Annotated[str, AnyCase] | None = None
    """The same as `logType`."""

    def entries(self, run_id: UUID) -> logs.Selection:
        return logs.Selection(run_id, self.search or "", self.log_type or self.type or "")


class Paging(Filter):
    limit: int = Field(200, ge=1, le=10_000)
    offset: int = Field(0, ge=0, le=10**12)
    after: int = Field(0, ge=0, le=10**12)
    """Only entries whose `seq` is higher. Unlike `offset`, it costs nothing however far it goes."""
    before: int | None = Field(None, ge=0, le=10**12)
    """Only the last `limit` entries whose `seq` is lower. A very high one gives the log's end."""


class Export(Filter):
    format: Annotated[Literal["json", "plaintext", "markdown"], AnyCase] = "json"


class Logs(Record):
    logs: list[LogLine]


@routes.get("/{task_id}/logs", responses={200: {"model": Logs}})
async def read(
    core: Services, caller: Viewer, task_id: UUID, paging: Annotated[Paging, Query()]
) -> StreamingResponse:
    """Oldest first."""
    run = await runs.get(core.db, task_id, caller.workspace_id)
    entries, after = paging.entries(run.id), paging.after
    if paging.before is not None:
        entries = replace(entries, before=paging.before)
        after = max(after, await logs.before_last(core.db, entries, paging.limit))
    pages = streams.log_pages(core.db, entries, after, paging.offset, paging.limit)
    return StreamingResponse(_as_json(pages, run), media_type="application/json")


@routes.get("/{task_id}/logs/export")
async def export(
    core: Services, caller: Viewer, task_id: UUID, wanted: Annotated[Export, Query()]
) -> StreamingResponse:
    """The whole log, as a file."""
    run = await runs.get(core.db, task_id, caller.workspace_id)
    total = await logs.count(core.db, wanted.entries(run.id))
    meta = {"taskId": str(run.id), **task_view(run).model_dump(mode="json", include=_META)}
    meta |= {"exportedAt": instant(datetime.now(UTC)), "totalLogs": total}
    pages = streams.log_pages(core.db, wanted.entries(run.id), limit=total)
    forms: dict[str, tuple[AsyncIterator[str | bytes], str, str]] = {
        "json": (_as_json(pages, run, b'"meta":%s,' % to_json(meta)), "application/json", "json"),
        "plaintext": (_as_text(pages, meta), "text/plain", "txt"),
        "markdown": (_as_markdown(pages, meta), "text/markdown", "md"),
    }
    body, media_type, suffix = forms[wanted.format]
    headers = {"Content-Disposition": f'attachment; filename="task-{run.id}-logs.{suffix}"'}
    return StreamingResponse(body, media_type=media_type, headers=headers)


async def _as_json(pages: Pages, run: Run, before: bytes = b"") -> AsyncIterator[bytes]:
    yield b'{%s"logs":[' % before
    separator = b""
    async for page in pages:
        yield separator + to_json([log_line(entry, run.kind) for entry in page])[1:-1]
        separator = b","
    yield b"]}"


def _header(meta: dict[str, Any]) -> str:
    fields = {name: " ".join(plain(str(value)).split()) for name, value in meta.items() if value is not None}
    return "".join(f"{name}: {value}\n" for name, value in fields.items())


async def _as_text(pages: Pages, meta: dict[str, Any]) -> AsyncIterator[str]:
    yield _header(meta) + "\n"
    async for page in pages:
        # Further lines are indented, so that content cannot pass for an entry of its own.
        lines = (f"[{instant(entry.timestamp)}] [{entry.log_type}] {entry.content}" for entry in page)
        yield "".join(line.replace("\n", "\n    ") + "\n" for line in lines)


async def _as_markdown(pages: Pages, meta: dict[str, Any]) -> AsyncIterator[str]:
    yield f"# Task log\n\n{_fenced(_header(meta).rstrip())}"
    async for page in pages:
        yield "".join(
            f"**{entry.log_type}**, {instant(entry.timestamp)}\n\n{_fenced(entry.content)}" for entry in page
        )


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}\n\n"
