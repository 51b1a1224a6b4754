"""Optio's own executor and pool, on the real PostgreSQL."""

import asyncio
import random
from contextlib import nullcontext, suppress
from uuid import UUID, uuid4

import pytest
from sqlalchemy import ARRAY, Column, MetaData, Table, Text, Uuid, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import JSONB, insert
from sqlalchemy.schema import CreateTable

from optio.db import migrations, pool
from optio.db.columns import Stored
from optio.db.database import Database
from optio.db.tables import Run
from optio.domain.agents import Report
from optio.domain.runs import State

THINGS = Table(
    "things",
    MetaData(),
    Column("id", Uuid, primary_key=True, default=uuid4),
    Column("name", Text, unique=True),
    Column("state", Run.state.type, default=State.PENDING),
    Column("report", Stored(Report), default=Report()),
    Column("labels", JSONB(none_as_null=True)),
    Column("owners", ARRAY(Uuid)),
    prefixes=["TEMPORARY"],
)


@pytest.fixture
async def db(server):
    yield (db := Database(server.database_url))
    await db.close()


def statements(number):
    """The same shapes for every number, with other values."""
    own, name, state = THINGS.c, f"{number} 100% $1 :name", list(State)[number]
    shown, report = list(own)[1:], Report(answer=name) if number % 3 else None
    new, names = insert(THINGS).returning(*shown), [f"{name} {each}" for each in range(number + 1)]
    yield new, {"name": name, "report": report, "owners": [UUID(int=number)] * number}
    yield new.values([{"name": each, "labels": {each: [None]}} for each in names]), {}
    changes = {"state": state, "report": report, "labels": {"number": number}}
    yield new.values(name="one").on_conflict_do_update(index_elements=["name"], set_=changes), {}
    yield update(THINGS).where(own.name == bindparam("of")).returning(*shown), {"of": name, **changes}
    yield update(THINGS).where(own.name == names[0]).values(changes).returning(*shown), {}
    listing = select(*shown).order_by(own.name)
    yield listing.where(own.state.in_(list(State)[:number]), own.name.not_in(names)).limit(number + 2), {}
    yield listing.where(own.labels["number"].as_integer() == number).offset(number % 2), {}
    yield listing.where(own.name.icontains(f"{number} 100%", autoescape=True)), {}
    twice = [bindparam("given", type_=Stored(Report)) for _ in range(2)]
    yield listing.where((own.report == twice[0]) | (twice[1] == own.report)), {"given": report}


async def test_a_cached_statement_does_what_sqlalchemys_engine_does(server, db):
    with migrations.engine(server.database_url).connect() as engine:
        async with db.transaction(dry_run=True) as tx:
            engine.execute(CreateTable(THINGS))
            await tx._connection.execute(str(CreateTable(THINGS).compile(engine)))
            for number in range(5):
                for statement, values in statements(number):
                    expected = list(map(tuple, engine.execute(statement, values)))
                    assert await tx.execute(statement, values) == expected, str(statement)


async def test_cancels_at_any_moment_leave_every_connection_fit_for_use(db):
    chance = random.Random(1)

    async def ask(number):
        async with db.transaction() if number % 2 else nullcontext(db) as tx:
            echo = select(func.abs(number).label(f"shape_{number % 40}"), func.pg_sleep(0.001))
            assert await tx.value(echo) == number

    async def ask_impatiently(numbers):
        for number in numbers:
            with suppress(TimeoutError):
                async with asyncio.timeout(chance.uniform(0, 0.03)):
                    await ask(number)

    await asyncio.gather(*map(ask, range(pool.SIZE)))
    await asyncio.gather(*(ask_impatiently(range(start, 400, 4)) for start in range(4)))
    together = asyncio.Barrier(pool.SIZE)

    async def hold():
        async with db.transaction():
            await together.wait()

    await asyncio.gather(*(hold() for _ in range(pool.SIZE)))
    await asyncio.gather(*map(ask, range(200)))
