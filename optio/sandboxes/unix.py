"""Unix sockets at any depth. A socket's address holds about 100 bytes, and a data folder may be longer."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_ADDRESS = 100


def listen(path: Path) -> socket.socket:
    """A listening socket at `path`, in place of any file that was there."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with _address(path) as address, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        return listener.dup()


def connect(path: Path) -> socket.socket:
    """Succeeds or raises `OSError` at once."""
    with _address(path) as address, socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        connection.connect(address)
        return connection.dup()


@contextmanager
def _address(path: Path) -> Iterator[str]:
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # TMPDIR may be deep too
        Path(short, "to").symlink_to(path.parent.absolute())
        yield f"{short}/to/{path.name}"
