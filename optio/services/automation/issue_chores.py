"""What a worker does about issues."""

from collections.abc import Awaitable, Callable

from optio.db import feed, tickets
from optio.services.automation.issue_replies import IssueReplies
from optio.services.automation.issue_watch import IssueWatcher
from optio.services.core import Core
from optio.services.pulls import host_webhooks


def chores(core: Core) -> list[tuple[Callable[[], Awaitable[float | None]], float, list[str]]]:
    """Each with the seconds between its sweeps, and the hints that wake it."""
    sweep_s = core.settings.health_check_interval / 1000

    async def forget_old_deliveries() -> None:
        await host_webhooks.forget_old(core.db)

    return [
        (IssueWatcher(core).read_due, sweep_s, [tickets.WATCHES]),
        (IssueReplies(core).send_owed, sweep_s, [tickets.OWED, feed.DEPENDENCIES]),
        (forget_old_deliveries, 3600, []),
    ]
