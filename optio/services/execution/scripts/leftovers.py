"""Keeps what set-up leaves in a worktree out of the agent's work. Run, it settles that before a commit."""

from __future__ import annotations

import hashlib
import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

NOTED = Path(__file__).with_name("leftovers.json")
EXCLUDE = Path(".git/info/exclude")
MOST_FILES = 200
"""A new folder with more, such as node_modules, is ignored whole: git tries each pattern on each file."""


def listed(*options: str) -> set[str]:
    names = subprocess.run(["git", "ls-files", "-z", *options], stdout=subprocess.PIPE, check=True).stdout
    return set(os.fsdecode(names).split("\0")) - {""}


def unclean() -> set[str]:
    return listed("--modified", "--others", "--exclude-standard")


def fingerprint(path: Path) -> str:
    if path.is_symlink():
        return str(path.readlink())
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def pattern(name: str) -> str:
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?")


def hide(names: set[str]) -> None:
    new_folders = listed("--others", "--exclude-standard", "--directory")

    def folder_of(name: str) -> str | None:
        return next((f"{above}/" for above in Path(name).parents if f"{above}/" in new_folders), None)

    folders = {name: folder_of(name) for name in names}
    bulky = {folder for folder, count in Counter(folders.values()).items() if folder and count > MOST_FILES}
    single = {name for name, folder in folders.items() if folder not in bulky}
    NOTED.write_text(json.dumps({name: fingerprint(Path(name)) for name in single}))
    with EXCLUDE.open("a", errors="surrogateescape") as exclude:
        exclude.writelines(f"{pattern(name)}\n" for name in sorted(bulky | single))


def settle() -> None:
    """A file that the agent has changed since is its work. A tracked one that it has not is put back."""
    noted = json.loads(NOTED.read_text())
    untouched = {name for name, then in noted.items() if fingerprint(Path(name)) == then}
    with EXCLUDE.open("r+", errors="surrogateescape") as exclude:
        claimed = {f"{pattern(name)}\n" for name in noted.keys() - untouched}
        kept = [line for line in exclude if line not in claimed]
        exclude.seek(0)
        exclude.writelines(kept)
        exclude.truncate()
    restored = os.fsencode("\0".join(untouched & listed("--modified") - listed("--unmerged")))
    subprocess.run(["git", "checkout-index", "--force", "-z", "--stdin"], input=restored)


if __name__ == "__main__":
    settle()
