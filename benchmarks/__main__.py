"""Start `optio up` with default settings for each workload, and print its figures."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from benchmarks import (
    app_pages,
    apps,
    gateway,
    git_gateway,
    pages,
    pulls,
    race,
    recovery,
    scale,
    targets,
    workloads,
)
from tests.support import cluster
from tests.support import server as support

STANDIN = Path(support.__file__).with_name("standin")
SETTINGS = dict.fromkeys(support.QUICK, "") | {
    "OPTIO_MAX_WORKFLOW_CONCURRENT": "100",
    "OPTIO_AGENT_PATH": str(STANDIN),
    "OPTIO_ANTHROPIC_URL": "http://127.0.0.1:9",  # the stand-in calls no model
}
OWN = {
    each.__name__: each
    for each in (
        *(
            workloads.start,
            workloads.cli,
            workloads.repo,
            workloads.triggers,
            gateway.gateway,
            git_gateway.git_gateway,
            pulls.pull_loop,
        ),
        *(apps.apps, app_pages.app_pages, pages.pages, recovery.recovery),
        *(scale.idle, scale.two_workers, scale.sockets, scale.schedules, scale.big_repo, scale.size),
        pulls.idle_pulls,
    )
}


def run_race(folder, name, in_pods):
    with ExitStack() as stack:
        settings = SETTINGS | (
            pod_settings(stack.enter_context(cluster.fresh_namespace())) if in_pods else {}
        )
        server = stack.enter_context(support.running(folder, **settings))
        server.client.set_secret("ANTHROPIC_API_KEY", support.ANTHROPIC_KEY)
        command = [sys.executable, race.__file__, server.url, "--token", support.TOKEN, name]
        return json.loads(subprocess.check_output(command))


def pod_settings(namespace):
    return {
        "KUBECONFIG": cluster.workers_kubeconfig(),
        "OPTIO_RUNTIME": "kubernetes",
        "OPTIO_NAMESPACE": namespace,
        "OPTIO_GATEWAY_URL": cluster.gateway_url(),
        "OPTIO_AGENT_IMAGE": cluster.STANDIN,
        "OPTIO_IMAGE_PULL_POLICY": "Never",
    }


def measure(name, in_pods):
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        return OWN[name](Path(scratch), SETTINGS) if name in OWN else run_race(Path(scratch), name, in_pods)


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join([*race.WORKLOADS, *OWN]))
    parser.add_argument(
        "--pods", action="store_true", help="the race, on the cluster in OPTIO_TEST_KUBECONFIG"
    )
    parser.add_argument("--runs", type=int, default=1, help="how often to run each, for a median")
    options = parser.parse_args()
    known = [*race.WORKLOADS, *(() if options.pods else OWN)]
    if unknown := set(options.names) - set(known):
        parser.error(f"no workload {', '.join(unknown)}")
    broken = []
    for name in options.names or known:
        runs = [measure(name, options.pods) for _ in range(options.runs)]
        for figure in runs[0]:
            values = [figures[figure] for figures in runs]
            value = statistics.median_low(values)
            spread = f"  ({min(values)} to {max(values)})" if len(values) > 1 else ""
            print(f"{figure:40}{value:>10}  {targets.verdict(figure, value)}{spread}", flush=True)
            broken += {figure for each in values if targets.is_broken(figure, each)}
    if broken:
        sys.exit(f"A promise was broken: {', '.join(broken)}")


if __name__ == "__main__":
    main()
