"""`python -m benchmarks [WORKLOAD ...]` starts `optio up` with default settings, and prints figures."""

import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks import race, workloads
from tests.support import server as support

STANDIN = Path(support.__file__).with_name("standin")
SETTINGS = dict.fromkeys(support.QUICK, "") | {
    "OPTIO_MAX_WORKFLOW_CONCURRENT": "100",
    "OPTIO_AGENT_PATH": str(STANDIN),
    "OPTIO_ANTHROPIC_URL": "http://127.0.0.1:9",  # the stand-in calls no model
}
OWN = {each.__name__: each for each in (workloads.start, workloads.repo, workloads.triggers)}


def run_race(folder, settings, names):
    with support.running(folder, **settings) as server:
        server.client.set_secret("ANTHROPIC_API_KEY", support.ANTHROPIC_KEY)
        command = [sys.executable, race.__file__, server.url, "--token", support.TOKEN, *names]
        return json.loads(subprocess.check_output(command))


def main(names):
    if unknown := set(names) - {*OWN, *race.WORKLOADS}:
        sys.exit(f"No workload {', '.join(unknown)}. Choose from: {', '.join([*OWN, *race.WORKLOADS])}.")
    for name in names or [*OWN, *race.WORKLOADS]:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            figures = (
                OWN[name](Path(folder), SETTINGS) if name in OWN else run_race(Path(folder), SETTINGS, [name])
            )
        for figure, value in figures.items():
            print(f"{figure:32}{value:>10}", flush=True)


main(sys.argv[1:])
