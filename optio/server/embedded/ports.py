"""Loopback ports for the embedded servers."""

import random
import socket
from contextlib import suppress
from pathlib import Path

from optio.domain.errors import CannotStart

LOOPBACK = "127.0.0.1"

# Below the ports that systems lend to outgoing connections, so none is taken while its server restarts.
_QUIET_PORTS = range(20_000, 32_000)


def is_free(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    while not is_free(port := random.SystemRandom().choice(_QUIET_PORTS)):
        pass
    return port


def choose_port(server: str, memory: Path, wanted: int | None = None) -> int:
    """The wanted port, else the one that the file `memory` recalls from last time, else any free one."""
    if wanted is None:
        with suppress(FileNotFoundError, ValueError):
            if is_free(last := int(memory.read_text())):
                return last
    elif not is_free(wanted):
        raise CannotStart(f"Port {wanted}, for {server}, is in use. Stop what uses it, or choose another.")
    port = wanted or free_port()
    memory.write_text(str(port))
    return port
