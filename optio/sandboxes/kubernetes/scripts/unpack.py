"""Fills a folder, once and whole, from a tar stream. It asks for the stream only if it needs it."""

import fcntl
import shutil
import sys
import tarfile
from pathlib import Path

folder = Path(sys.argv[1])
partial = Path(f"{folder}.partial")
with Path(f"{folder}.lock").open("w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not folder.exists():
        for below in partial.glob("**/"):
            below.chmod(0o700)
        shutil.rmtree(partial, ignore_errors=True)
        print("send", flush=True)
        with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as files:
            files.extractall(partial)
        (partial / "end").unlink()  # sent last, because a stream cut between two files looks finished
        (partial / "files").rename(folder)
print("done", flush=True)
