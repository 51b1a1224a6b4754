"""Optio as users install it: outside the checkout, by someone who is not root, with nothing fetched yet."""

import asyncio
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from optio.programs import Programs
from optio.settings import Settings
from tests.support.server import cleared_environment
from tests.support.waiting import free_port

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
OLDEST, NEWEST = "3.11", "3.15"
USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


@pytest.fixture(scope="module")
def home():
    """Not under pytest's folder, which only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="optio-user-") as folder:
        home = Path(folder)
        subprocess.run(
            [Path(sys.executable).with_name("uv"), "build", "--wheel", "--out-dir", home, ROOT], check=True
        )
        subprocess.run(["git", "clone", "--quiet", ROOT, home / "repo"], check=True)
        for path in home, *home.rglob("*"):
            shutil.chown(path, USER.pw_uid)
        yield home


def as_the_user(home, *command):
    env = cleared_environment(home) | {
        name: value for name, value in os.environ.items() if name.startswith("PIP_")
    }
    del env["OPTIO_CACHE_DIR"]
    who = {"user": USER.pw_uid, "group": USER.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    ended = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, **who)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stderr


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("source", "python"), [("wheel", OLDEST), ("git", NEWEST)])
def test_it_installs_and_its_demo_runs(home, source, python):
    prefix = asyncio.run(Programs(Settings(cache_dir=home / "pythons")).conda(f"python={python}"))
    what = next(home.glob("*.whl")) if source == "wheel" else f"git+file://{home}/repo"
    as_the_user(home, prefix / "bin/python", "-m", "venv", venv := home / f"{source}-{python}")
    as_the_user(home, venv / "bin/pip", "install", "--quiet", what)
    said = as_the_user(
        home, venv / "bin/optio", "demo", "--exit", "--sandbox", "local", "--port", str(free_port())
    )
    assert "[merged]" in said
    assert "Warning" not in said
