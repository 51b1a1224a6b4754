"""Bubblewrap: whether it works here, and what a sandbox made with it may see."""

import asyncio
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from optio.domain.errors import CannotStart
from optio.programs import Programs
from optio.sandboxes import machine
from optio.settings import Settings

ROOT = Path("/workspace")
OWN = Path("/run/optio")
"""Where the runner finds its code, its spools and the gateway."""

_ISOLATION = [
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--new-session"),
    *("--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--chdir", "/"),
    "--as-pid-1",  # nothing inside can kill the runner, and its death takes everything with it
    *("--dev", "/dev", "--proc", "/proc"),
]
_SYSTEM = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"]
# Named one by one: the rest of /etc holds keys and passwords, and under root their owner is the agent.
_ETC = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime timezone os-release debian_version
    protocols services mime.types magic terminfo fonts locale.alias perl python3* java-*
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies
    pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs/ca-bundle.* pki/tls/openssl.cnf
"""
_OWN_ETC = {
    "passwd": f"agent:x:1000:1000::{ROOT}:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
    "group": "agent:x:1000:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}
_APPARMOR_LIMIT = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_NO_ISOLATION = "pass `--sandbox none` to run agents with no isolation, as your own user."


async def find(programs: Programs) -> Path:
    """A bubblewrap that works here. On Ubuntu, AppArmor may allow only the system's own."""
    if sys.platform != "linux":
        raise CannotStart(
            f"Local sandboxes need Linux. Run Optio in a Linux virtual machine, or {_NO_ISOLATION}"
        )
    fetched, installed = await programs.conda("bubblewrap=0.11") / "bin/bwrap", Path("/usr/bin/bwrap")
    if not (failure := await _try(fetched)):
        return fetched
    if installed.exists() and not await _try(installed):
        return installed
    if _APPARMOR_LIMIT.exists() and _APPARMOR_LIMIT.read_text().strip() == "1":
        cure = f"Lift Ubuntu's limit on user namespaces with `sudo sysctl -w kernel.{_APPARMOR_LIMIT.name}=0`"
    else:
        cure = (
            "They need user namespaces. Allow those (`sudo sysctl -w user.max_user_namespaces=15000`; "
            "in a container, leave seccomp, apparmor and systempaths unconfined)"
        )
    raise CannotStart(f"Local sandboxes cannot start here ({failure}). {cure}, or {_NO_ISOLATION}")


async def _try(bwrap: Path) -> str | None:
    process = await asyncio.create_subprocess_exec(
        bwrap,
        *[*_ISOLATION, *_show(_system()), str(machine.PYTHON), "-V"],
        env={},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    _, complaint = await process.communicate()
    if process.returncode == 0:
        return None
    return complaint.decode(errors="replace").strip() or f"exit code {process.returncode}"


def shared(settings: Settings, programs: Programs) -> list[Path]:
    """What every sandbox sees read-only, at the path that it has outside."""
    own = [programs.npm_dir, programs.conda_dir, machine.certificates(), *machine.agent_folders(settings)]
    return [*_system(), *filter(None, own)]


def prepare(folder: Path, settings: Settings, programs: Programs) -> list[str]:
    """Add what bubblewrap needs to a sandbox's folder, and return its options."""
    for needed in programs.npm_dir, programs.conda_dir, folder / "tmp":
        needed.mkdir(parents=True, exist_ok=True)
    options: list[str | Path] = [*_ISOLATION]
    options += ["--bind", folder / "tmp", "/tmp", "--symlink", "/tmp", "/var/tmp"]
    options += ["--bind", folder / "workspace", ROOT, "--bind", folder / "spools", OWN / "spools"]
    options += _show(shared(settings, programs), hidden=[settings.data_dir, Path.home().resolve()])
    options += ["--ro-bind", folder / "runner.zip", OWN / "runner.zip"]
    options += ["--ro-bind", settings.gateway_dir, OWN / "gateway"]
    for name, text in _OWN_ETC.items():
        (folder / name).write_text(text)
        options += ["--ro-bind", folder / name, f"/etc/{name}"]
    if os.geteuid() == 0:
        options += ["--remount-ro", "/proc"]  # the kernel's settings obey root even without capabilities
    return [*map(str, options), "--remount-ro", "/"]


@cache
def _system() -> list[Path]:
    return [
        *(Path("/", name) for name in _SYSTEM),
        *(path for pattern in _ETC.split() for path in Path("/etc").glob(pattern)),
        # Not the whole prefix, which may be a folder such as ~/.local.
        *(machine.PYTHON_PREFIX / name for name in ("bin", "lib", "lib64", "include")),
    ]


def _show(paths: list[Path], hidden: Iterable[Path] = ()) -> Iterator[str]:
    """Mount `paths`, outermost first, and cover each hidden folder that would show through."""
    shown: dict[Path, bool] = {}
    for path, wanted in sorted((dict.fromkeys(paths, True) | dict.fromkeys(hidden, False)).items()):
        shows = next((shown[parent] for parent in path.parents if parent in shown), False)
        if wanted != shows and path.exists():
            shown[path] = wanted
            yield from ("--ro-bind", str(path), str(path)) if wanted else ("--tmpfs", str(path))
