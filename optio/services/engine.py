"""The parts that a worker has, and the chores that it does beside Temporal's."""

import asyncio
from functools import partial
from uuid import UUID

from optio.db import feed, notices, outbox, tickets
from optio.sandboxes.base import Sandboxes
from optio.services import chores
from optio.services.apps import turns as app_turns
from optio.services.automation.firing import Ticks
from optio.services.automation.issue_replies import IssueReplies
from optio.services.automation.issue_watch import IssueWatcher
from optio.services.automation.schedules import Alarms
from optio.services.core import Core
from optio.services.execution.closing import Closing
from optio.services.execution.desk import Desks
from optio.services.execution.faults import ending_the_turn
from optio.services.execution.head_starts import HeadStarts
from optio.services.execution.passes import Passes
from optio.services.execution.pool import Pool
from optio.services.execution.turns import Turns
from optio.services.execution.worktrees import Worktrees
from optio.services.operations import notifier, retention
from optio.services.pulls.delivery import Delivery
from optio.services.pulls.pushes import Pushes
from optio.services.pulls.watch import Watch
from optio.services.runs import dependencies
from optio.services.runs.admission import Admission
from optio.services.runs.attempts import Attempts
from optio.temporal.client import Temporal
from optio.temporal.schedules import Schedules


class Engine:
    def __init__(self, core: Core, sandboxes: Sandboxes, temporal: Temporal) -> None:
        self.core = core
        db, hosts, settings = core.db, core.hosts, core.settings
        desks = Desks(core.vault, settings)
        self.pool = Pool(db, sandboxes, settings)
        self.attempts = Attempts(db, temporal)
        turns = Turns(db, self.pool, desks, core.secrets, Worktrees(db, hosts, settings), settings)
        self.agents = HeadStarts(ending_the_turn(db, turns.run_agent))
        self.admission = Admission(db, settings, self.agents.begin)
        delivery = Delivery(db, self.pool, desks, hosts)
        self.push_work = ending_the_turn(db, delivery.push_work)
        self.open_pull = ending_the_turn(db, delivery.open_pull)
        self.post_verdict = ending_the_turn(db, delivery.post_verdict)
        self.closing = Closing(db, self.pool, desks, settings)
        self.watch = Watch(db, hosts, settings)
        self.passes = Passes(db, core.vault, desks, core.secrets)
        self.pushes = Pushes(db, hosts, self.passes)
        self.ticks = Ticks(db)
        self.alarms = Alarms(db, Schedules(temporal.client, temporal.task_queue))

    async def take_turn(self, turn_id: UUID) -> None:
        """All of a turn that has nothing to deliver, as one step: each costs a trip through Temporal."""
        await self.agents.take_over(turn_id)
        await self.closing.close_turn(turn_id)

    async def do_chores(self) -> None:
        db, settings = self.core.db, self.core.settings
        sweep_s = settings.health_check_interval / 1000
        resync_s = settings.reconcile_resync_interval / 1000
        repeat = partial(chores.repeat, db.feed)
        await asyncio.gather(
            repeat(self.admission.admit, sweep_s, feed.QUEUE),
            repeat(self.attempts.send_outbox, sweep_s, feed.OUTBOX),
            repeat(self.closing.stop_revoked, sweep_s, feed.STOPS),
            repeat(self.pool.tend, sweep_s, feed.SANDBOXES),
            repeat(partial(dependencies.advance, db), sweep_s, feed.DEPENDENCIES),
            repeat(self.attempts.reconcile, resync_s),
            repeat(self.alarms.send_outbox, sweep_s, outbox.SCHEDULES),
            repeat(self.alarms.reconcile, resync_s),
            repeat(self.ticks.fire_due, sweep_s, outbox.SCHEDULES),
            repeat(self.ticks.release_held, sweep_s, feed.QUEUE),
            repeat(IssueWatcher(self.core).read_due, sweep_s, tickets.WATCHES),
            repeat(IssueReplies(self.core).send_owed, sweep_s, tickets.OWED, feed.DEPENDENCIES),
            repeat(partial(app_turns.block_stranded, db), min(sweep_s, 30)),
            repeat(partial(notifier.send_due, self.core), sweep_s, notices.DUE),
            repeat(partial(retention.sweep, db, settings), resync_s),
        )
