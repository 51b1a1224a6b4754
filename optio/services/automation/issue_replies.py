"""Telling an issue about its task: a link when it starts, and closing it when the pull request is merged."""

import asyncio
import logging
from datetime import timedelta

from sqlalchemy import func, select, update

from optio.db import runs, tickets
from optio.db.columns import seconds_until
from optio.db.tables import Run, Ticket
from optio.domain.errors import Curable, Incurable, OptioError
from optio.domain.issues import MARK
from optio.domain.pulls import PullState
from optio.domain.runs import State
from optio.forges.issues import Issues
from optio.services.accounts.secrets import Reach
from optio.services.core import Core

log = logging.getLogger(__name__)

AT_ONCE = 4
LEASE = timedelta(minutes=5)
"""Another worker takes over after this long, by when the first has been made to stop."""
LONGEST_WAIT = timedelta(hours=1)
MAX_TRIES = 40
"""More than a day's worth."""

_IS_MERGED = (Run.state == State.COMPLETED) & (Run.pr_state == PullState.MERGED)
_OWING = select(Ticket.id).join(Run).where(Ticket.owes_link | (Ticket.owes_closing & _IS_MERGED))


class IssueReplies:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._first_wait = timedelta(milliseconds=core.settings.retry_delay_ms)

    async def send_owed(self) -> float | None:
        """Returns the seconds until the next is due."""
        free = _OWING.where(Ticket.not_before <= func.now()).order_by(Ticket.id).limit(AT_ONCE)
        claim = update(Ticket).where(Ticket.id.in_(free.with_for_update(of=Ticket, skip_locked=True)))
        await tickets.adopt(self._core.db)
        claimed = await self._core.db.all(claim.values(not_before=func.now() + LEASE).returning(Ticket))
        await asyncio.gather(*map(self._try, claimed))
        return await self._core.db.value(_OWING.with_only_columns(seconds_until(Ticket.not_before)))

    async def _try(self, ticket: Ticket) -> None:
        try:
            async with asyncio.timeout(LEASE.total_seconds() / 2):
                await self._send(ticket)
        except (OptioError, TimeoutError) as error:
            log.warning("Issue %s of %s could not be updated: %s", ticket.number, ticket.repo_url, error)
            wait = min(self._first_wait * 2 ** min(ticket.tries, 20), LONGEST_WAIT)
            if isinstance(error, Curable) and error.retry_after:
                wait = max(wait, timedelta(seconds=error.retry_after))
            if ticket.tries < MAX_TRIES:
                await self._note(ticket, tries=ticket.tries + 1, not_before=func.now() + wait)
            else:
                await self._note(ticket, tries=0, owes_link=False, owes_closing=ticket.owes_link)

    async def _send(self, ticket: Ticket) -> None:
        run = await runs.find(self._core.db, ticket.run_id) if ticket.run_id else None
        if not run:
            return
        reach = Reach(ticket.workspace_id, run.created_by, ticket.repo_url)
        host = (await self._core.hosts.open(reach, ticket.git_platform)).forge.issues
        done = {"tries": 0, "not_before": func.now()}
        if ticket.owes_link:
            await _say_once(host, ticket, "link", f"Optio is working on this in {self._link(run)}.")
            await _label(host, ticket)
            await self._note(ticket, owes_link=False, **done)
        else:
            await _say_once(host, ticket, "merge", f"Optio's pull request {run.pr_url} was merged.")
            if (await host.get(ticket.number)).state == "open":
                await host.close(ticket.number)
            await self._note(ticket, owes_closing=False, **done)

    def _link(self, run: Run) -> str:
        url, name = self._core.settings.public_url, f"task `{run.id}`"
        return f"[{name}]({url}/tasks/{run.id})" if url else name

    async def _note(self, ticket: Ticket, **changes: object) -> None:
        await self._core.db.execute(update(Ticket).where(Ticket.id == ticket.id).values(changes))


async def _say_once(host: Issues, ticket: Ticket, what: str, text: str) -> None:
    """An earlier try may have posted it and lost the answer."""
    mark = f"{MARK}{what} {ticket.run_id} -->"
    if not any(mark in comment.body for comment in await host.comments(ticket.number)):
        await host.comment(ticket.number, f"{text}\n\n{mark}")


async def _label(host: Issues, ticket: Ticket) -> None:
    try:
        if ticket.label:
            await host.add_label(ticket.number, ticket.label)
    except Incurable as error:
        log.warning("Issue %s of %s could not be labelled: %s", ticket.number, ticket.repo_url, error)
