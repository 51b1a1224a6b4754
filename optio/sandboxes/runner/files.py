"""Files in the sandbox's writable folder, where an agent may have left anything at any path."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from .wire import CHUNK, Refusal


def below(root: Path, path: str) -> Path:
    plain = Path(os.path.normpath(path))
    if root not in plain.parents:
        raise Refusal("invalid", f"{path} is not below the sandbox's folder, {root}.")
    return plain


def create(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # opening a link would follow it, and opening a FIFO would hang
    with path.open("xb") as file:
        file.write(data)


def write_chunk(path: Path, data: bytes, upload: str, offset: int, last: bool) -> None:
    """The file appears only when it is whole."""
    partial = path.with_name(f".{upload}.partial")
    if offset == 0:
        create(partial, data)
    else:
        with partial.open("r+b") as file:
            file.seek(offset)
            file.write(data)
    if last:
        partial.replace(path)


def read_chunk(path: Path, offset: int) -> tuple[int | None, bytes]:
    """The whole file's size, or None if it is no regular file, and its bytes from `offset`."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        if path.is_file() and not path.is_symlink():
            raise
        return None, b""
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None, b""
        return status.st_size, os.pread(descriptor, CHUNK, offset)
    finally:
        os.close(descriptor)


def set_aside(path: Path) -> Path:
    """Free its name, which a full disk may refuse. Returns where it is now."""
    try:
        return path.rename(path.with_name(f".removed-{os.urandom(8).hex()}"))
    except OSError:
        return path


def deletion(paths: Iterable[Path]) -> list[str]:
    """A command that deletes trees, however deep or read-only, and follows no link within them."""
    script = 'rm -rf "$@" 2>/dev/null || { chmod -R u+rwX "$@" 2>/dev/null; rm -rf "$@"; }'
    return ["/bin/sh", "-c", script, "sh", *map(str, paths)]
