"""Readies a new worktree or folder, in the sandbox. Its plan and its results are the files beside it."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
PLAN = json.loads((HERE / "plan.json").read_text())
SCRIPT = ".optio/setup.sh"
SHELL = shutil.which("bash") or "sh"
OF_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "_"}

_PRINT_ENV = shlex.join([sys.executable, "-IS", "-c", "import json, os; print(json.dumps({**os.environ}))"])
# All on the script's first line, so that the shell's line numbers hold. Only bash knows the failed command.
_PREAMBLE = (
    f'_optio_end() {{ set +x; printf %s "${{2-}}" >"$_optio/command"; {_PRINT_ENV} >"$_optio/env"; '
    'return "$1"; }; '
    f"_optio={shlex.quote(str(HERE))}; "
    """trap '{ _optio_end $? "${BASH_COMMAND-}"; } 2>/dev/null' EXIT; set -e; """
)


def fail(message: str, code: int = 1) -> None:
    (HERE / "failure").write_text(message)
    sys.exit(code)


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE).stdout


def fetch(what: str, *arguments: str) -> None:
    # What an agent has committed may be what is missing, and only the agent can put that right.
    if subprocess.run(["git", *arguments]).returncode and not PLAN["is_resumed"]:
        fail(f"The sandbox could not fetch {what}. See the task's log.", os.EX_TEMPFAIL)


def run_shell(name: str, text: str, path: Path) -> None:
    """As the file `path`, by which a script finds its neighbours. What it exports, we export."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    shebang = re.match(r"#!(.*)", text)
    if shebang and not re.search(r"\b(ba|da)?sh\b", shebang[1]):
        interpreter = shebang[1].split()
    else:
        ending = "\n_optio_end $?\n" if "trap " in text else ""  # its own trap may take the place of ours
        interpreter, text = [SHELL], _PREAMBLE + text + ending
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    for result, empty in ("command", ""), ("env", json.dumps(dict(os.environ))):
        (HERE / result).write_text(empty)
    code = subprocess.run([*interpreter, path]).returncode
    path.unlink(missing_ok=True)
    if code:
        command = (HERE / "command").read_text(errors="replace")[:500]
        culprit = f"`{command}` in {name}" if command else name
        fail(f"Set-up failed: {culprit} exited with code {code if code > 0 else 128 - code}.")
    os.environ.update(json.loads((HERE / "env").read_text()))


def add_toolchains() -> None:
    home = Path.home()
    for prefix in map(Path, PLAN["toolchains"]):
        os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
        if scripts := sorted(prefix.glob("etc/conda/activate.d/*.sh")):
            # Left set, CONDA_PREFIX would have uv install into the toolchain, which tasks share.
            lines = ["set +e", f"export CONDA_PREFIX={shlex.quote(str(prefix))}"]
            lines += [f". {shlex.quote(str(script))} >/dev/null" for script in scripts]
            run_shell("the toolchain", "\n".join([*lines, "unset CONDA_PREFIX"]), HERE / "activate")
        if (prefix / "bin/npm").exists():
            os.environ["NPM_CONFIG_PREFIX"] = f"{home}/.local"
    installed = [f"{home}/.local", f"{home}/go", os.environ["CARGO_HOME"]]
    folders = [*(f"{folder}/bin" for folder in installed), os.environ["PNPM_HOME"]]
    os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])


def add_submodules(folder: Path) -> None:
    """Those that the gateway serves, which git's config sends there."""
    listing = git("config", "--file", f"{folder}/.gitmodules", "-z", "--get-regexp", r"^submodule\.")
    config = {key: value for key, _, value in (os.fsdecode(e).partition("\n") for e in listing.split(b"\0"))}
    for key, path in config.items():
        if not key.endswith(".path") or not git("-C", str(folder), "ls-files", "--", path):
            continue
        if config.get(key.removesuffix("path") + "url") in PLAN["submodules"]:
            fetch(f"the submodule {path}", "-C", str(folder), "submodule", "update", "--init", "--", path)
        if (folder / path / ".git").exists():
            add_submodules(folder / path)
        else:
            print(f"The submodule {folder / path} is not checked out.", flush=True)


def add_large_files() -> None:
    git("lfs", "install")
    fetch("the repo's LFS files", "lfs", "pull")


def run_commands() -> None:
    leftovers = import_module("leftovers")
    before = leftovers.unclean() if PLAN["base"] else set()
    if PLAN["has_script"]:
        print(f"$ {SCRIPT}", flush=True)
        text = git("cat-file", "blob", f"refs/remotes/origin/{PLAN['base']}:{SCRIPT}")
        run_shell(SCRIPT, text.decode(errors="replace"), Path(".optio/setup.base.sh").absolute())
    if PLAN["commands"]:
        print("$ setupCommands", flush=True)
        run_shell("setupCommands", PLAN["commands"], HERE / "setupCommands")
    if PLAN["base"]:
        leftovers.hide(leftovers.unclean() - before)


def main() -> None:
    sys.path.insert(0, str(HERE))
    given = dict(os.environ)
    add_toolchains()
    if PLAN["has_lfs"]:
        add_large_files()
    if PLAN["submodules"]:
        add_submodules(Path())
    if PLAN["has_script"] or PLAN["commands"]:
        run_commands()
    changed = {name: value for name, value in os.environ.items() - given.items() if name not in OF_THE_SHELL}
    (HERE / "exported.json").write_text(json.dumps(changed))
    with (Path.home() / ".profile").open("a") as profile:  # some agents use a login shell, which resets PATH
        profile.write(f"\nexport PATH={shlex.quote(os.environ['PATH'])}\n")


main()
