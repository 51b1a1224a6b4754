"""A worker that breaks six promises on purpose, to show that the checker notices."""

import itertools
from uuid import uuid4

from optio.cli.main import main
from optio.db import logs, queue
from optio.domain import pull_loop
from optio.sandboxes.connection import Connection
from optio.services.money import ledger

append, charge, start, remove = logs.append, ledger.charge, Connection.start, Connection.remove
count = itertools.count()


async def losing_lines(tx, turn, span, entries, report):
    return await append(tx, turn, span, entries if next(count) % 50 else [], report)


async def charging_twice(db, call_id, *rest):
    await charge(db, call_id, *rest)
    await charge(db, uuid4(), *rest)


async def starting_twice(runner, turn, step, job):
    await start(runner, turn, step, job)
    if step == "agent":
        await start(runner, turn, "twin", job)


async def leaving_homes(runner, turn, folders):
    await remove(runner, turn, folders[:1])


logs.append, ledger.charge, Connection.start, Connection.remove = (
    losing_lines,
    charging_twice,
    starting_twice,
    leaving_homes,
)
pull_loop._await_checks = lambda *_: None
fitting = queue.fitting
queue.fitting = lambda tx, limits: fitting(tx, dict.fromkeys(limits, 100))
main(["worker"])
