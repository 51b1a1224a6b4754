"""Run a mixed load while things are killed, and then check every promise."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import psycopg

from tests.chaos.checker import UNSETTLED, Checker, rows
from tests.chaos.load import Load
from tests.chaos.stack import Faults, stack
from tests.chaos.witness import Witness
from tests.support.courier import unruly_courier
from tests.support.hosts import fake_github

BACKLOG = 40
PATIENCE_S = 120
"""With no fault and no progress, for the last tasks to end."""


def unsettled(optio):
    with suppress(psycopg.Error):
        return rows(optio.database_url, UNSETTLED)[0].n
    return BACKLOG


def play(optio, load, faults, options):
    """Tasks and faults keep pace with each other, so that neither ends early."""
    over = Event()

    def keep(work, gap_s):
        while not over.wait(gap_s):
            work()

    def inflict():
        while len(faults.inflicted) < options.faults and not over.wait(0.5):
            if len(faults.inflicted) / options.faults < len(load.accepted) / options.tasks:
                faults.inflict()

    with ThreadPoolExecutor() as threads:
        harm = threads.submit(inflict)
        chores = [
            threads.submit(keep, load.run_ci, 0.5),
            threads.submit(keep, load.cancel_those_due, 0.1),
        ]
        try:
            while len(load.accepted) < options.tasks:
                is_ahead = len(load.accepted) * options.faults > (len(faults.inflicted) + 1) * options.tasks
                if is_ahead or unsettled(optio) >= BACKLOG:
                    time.sleep(0.2)
                else:
                    load.submit()
                for each in (harm, *chores):
                    assert not each.done() or not each.exception(), each.result()
            harm.result()
            load.stop_schedule()
            fewest, since = BACKLOG * 10, time.time()
            while (left := unsettled(optio)) and time.time() - since < PATIENCE_S:
                fewest, since = (left, time.time()) if left < fewest else (fewest, since)
                time.sleep(0.5)
        finally:
            over.set()
        for each in chores:
            each.result()


def run(folder, options):
    (programs := folder / "agent").mkdir()
    agent, witness = (
        shutil.copy(Path(__file__).with_name("agent.py"), programs),
        Witness(programs / "witness"),
    )
    with fake_github(folder / "github") as host, unruly_courier() as courier:
        settings = {
            "OPTIO_AGENT_PATH": str(programs),
            "OPTIO_ANTHROPIC_URL": witness.model_url,
            "OPTIO_PUBLIC_URL": courier.url,
        }
        with stack(folder, sabotaged=options.sabotage, **settings) as optio:
            courier.target = optio.apis[0].url
            load = Load(optio, host, f"python3 -IS {agent}", random.Random(options.seed))
            faults = Faults(optio, witness, host, random.Random(options.seed))
            play(optio, load, faults, options)
            deadline = time.time() + (0 if options.sabotage else 30)  # the last turns are still being closed
            while (
                found := Checker(optio, folder / "data", load, witness, faults.killed_sandboxes).violations()
            ) and time.time() < deadline:
                time.sleep(2)
            ends = Counter(row.state for row in rows(optio.database_url, "SELECT state FROM runs"))
    print(f"{ends.total()} runs {dict(ends)}")
    print(f"{len(witness.executions)} agents, {witness.served.total()} model calls")
    print(f"{len(faults.inflicted)} faults {dict(Counter(faults.inflicted))}")
    print(f"{len(faults.killed_sandboxes)} sandboxes were killed with an agent at work")
    return found


def main():
    parser = argparse.ArgumentParser(prog="make chaos ARGS=", description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices, though not their timing")
    parser.add_argument(
        "--sabotage", action="store_true", help="break the product, and pass only if that is noticed"
    )
    options, folder, began = parser.parse_args(), Path(tempfile.mkdtemp(prefix="optio-chaos-")), time.time()
    found = run(folder, options)
    for promise, violations in found.items():
        print(
            f"{promise}: {len(violations)} violations",
            *violations[: 1 if options.sabotage else 10],
            sep="\n  ",
        )
    if found.keys() == set(Checker.checks()) if options.sabotage else not found:
        shutil.rmtree(folder)
        print(
            "Each sabotage was noticed" if options.sabotage else "No violation",
            f"in {time.time() - began:.0f} s.",
        )
    else:
        sys.exit(f"Failed. The logs and data are in {folder}.")


main()
