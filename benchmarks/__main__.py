"""Start `optio up` with default settings for each workload, and print its figures."""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from benchmarks import app_pages, apps, gateway, git_gateway, pages, pulls, race, recovery, scale, workloads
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


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join([*race.WORKLOADS, *OWN]))
    parser.add_argument(
        "--pods", action="store_true", help="the race, on the cluster in OPTIO_TEST_KUBECONFIG"
    )
    options = parser.parse_args()
    known = [*race.WORKLOADS, *(() if options.pods else OWN)]
    if unknown := set(options.names) - set(known):
        parser.error(f"no workload {', '.join(unknown)}")
    for name in options.names or known:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            folder = Path(scratch)
            figures = OWN[name](folder, SETTINGS) if name in OWN else run_race(folder, name, options.pods)
        for figure, value in figures.items():
            print(f"{figure:36}{value:>10}", flush=True)


if __name__ == "__main__":
    main()
