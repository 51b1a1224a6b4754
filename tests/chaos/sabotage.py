"""A worker that breaks every promise on purpose, to show that the checker notices."""

import itertools
from uuid import uuid4

from sqlalchemy import text

from optio.cli.main import main
from optio.db import logs, queue, runs
from optio.domain import pull_loop
from optio.domain.runs import Kind, Move, State
from optio.sandboxes.connection import Connection
from optio.services.automation import spawning
from optio.services.money import ledger

batches, completions = itertools.count(), itertools.count()


def around(owner, name):
    """Puts the function in the place of one of the product's, which it is given first."""
    real = getattr(owner, name)
    return lambda broken: setattr(owner, name, lambda *given, **named: broken(real, *given, **named))


@around(logs, "append")
async def losing_lines(append, tx, turn, span, entries, report):
    return await append(tx, turn, span, entries if next(batches) % 50 else [], report)


@around(ledger, "charge")
async def charging_twice(charge, db, call_id, *rest):
    await charge(db, call_id, *rest)
    await charge(db, uuid4(), *rest)


@around(Connection, "start")
async def starting_twice(start, runner, turn, step, job):
    await start(runner, turn, step, job)
    if step == "agent":
        await start(runner, turn, "twin", job)


@around(Connection, "remove")
async def leaving_homes(remove, runner, turn, folders):
    await remove(runner, turn, folders[:1])


@around(pull_loop, "_await_checks")
def skipping_checks(*_):
    return None


@around(spawning, "spawn_for")
async def firing_twice(spawn_for, *arguments):
    await spawn_for(*arguments)
    return await spawn_for(*arguments)


@around(runs, "transition")
async def failing_what_succeeded(transition, tx, run, move, **changes):
    if move.to is State.COMPLETED and run.kind is Kind.STANDALONE_RUN and next(completions) % 5 == 0:
        move = Move(State.FAILED, move.trigger, "For no reason.")
    return await transition(tx, run, move, **changes)


@around(queue, "fitting")
def ignoring_limits(fitting, limits):
    return fitting(dict.fromkeys(limits, 100))


@around(queue, "seconds_until_due")
async def undoing_cancels_and_losing_tallies(seconds_until_due, tx):
    await tx.execute(text("UPDATE runs SET state = 'completed' WHERE state = 'cancelled'"))
    await tx.execute(text("DELETE FROM tallies WHERE id % 5 = 0"))
    return await seconds_until_due(tx)


main(["worker"])
