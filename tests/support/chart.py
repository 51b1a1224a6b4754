"""The Helm chart, rendered by the real Helm."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from optio.programs import Programs
from optio.settings import Settings

CHART = Path(__file__).parents[2] / "deploy/chart"
REQUIRED = ["--set", "image=localhost/optio:1,secretName=optio,temporal.address=temporal:7233"]


@cache
def program(package, path):
    with ThreadPoolExecutor(1) as thread:  # the caller may have a loop running
        return thread.submit(asyncio.run, Programs(Settings()).conda(package)).result() / path


def helm(*arguments):
    ended = subprocess.run(
        [program("kubernetes-helm", "bin/helm"), *arguments], capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout
