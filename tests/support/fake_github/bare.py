"""A bare git repository, read and written without a lasting working copy."""

import os
import subprocess
from collections import namedtuple
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

Commit = namedtuple("Commit", "sha author_name author_email message")

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "A Person"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "person@example.invalid"),
}


class Bare:
    def __init__(self, path, default_branch):
        self.path, self.default_branch = path, default_branch
        path.mkdir(parents=True)
        self.git("init", "--bare", "--template=", f"--initial-branch={default_branch}")

    def git(self, *arguments, check=True, cwd=None, **environment):
        """The output, or None if an unchecked command fails."""
        environment = ENVIRONMENT | {"GIT_DIR": str(self.path)} | environment
        done = subprocess.run(["git", *arguments], cwd=cwd or self.path, env=environment, capture_output=True)
        assert not (check and done.returncode), done.stderr.decode()
        return None if done.returncode else done.stdout.decode()

    def heads(self):
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in lines.splitlines())

    def read(self, path, ref):
        return self.git("cat-file", "blob", f"{ref}:{path}", check=False)

    def log(self, span):
        """Newest first."""
        entries = self.git("log", "-z", "--format=%H%n%an%n%ae%n%B", span, "--").split("\0")[:-1]
        return [Commit(*entry.strip().split("\n", 3)) for entry in entries]

    def move(self, branch, sha):
        self.git("update-ref", f"refs/heads/{branch}", sha)

    def commit_files(self, parent, files, message):
        """A new commit, on no branch yet. A file whose text begins with `#!` is executable."""
        with self._checkout(parent) as (git, folder):
            for name, text in files.items():
                (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
                file.chmod(0o755 if text.startswith("#!") else 0o644)
            git("add", "--all", "--force")
            return self.commit_tree(git("write-tree").strip(), [parent] if parent else [], message)

    def commit_tree(self, tree, parents, message, **environment):
        options = [f"-p{parent}" for parent in parents]
        return self.git("commit-tree", *options, "-m", message, tree, **environment).strip()

    def merged_tree(self, ours, theirs, ancestor=None):
        """None if they conflict."""
        ancestors = [ancestor] if ancestor else self.git("merge-base", "--all", ours, theirs).split()
        with self._checkout(ours) as (git, _):
            if git("merge-recursive", *ancestors, "--", ours, theirs, check=False) is None:
                return None
            return git("write-tree").strip()

    @contextmanager
    def _checkout(self, sha):
        with TemporaryDirectory() as scratch:
            (folder := Path(scratch, "files")).mkdir()
            git = partial(self.git, cwd=folder, GIT_WORK_TREE=str(folder), GIT_INDEX_FILE=f"{scratch}/index")
            if sha:
                git("read-tree", "-u", "--reset", sha)
            yield git, folder
