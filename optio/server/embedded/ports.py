"""Loopback ports for the embedded servers."""

import random
import socket
from contextlib import suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"

# Below the ports that systems lend to outgoing connections, so none is taken while its server restarts.
_QUIET_PORTS = range(20_000, 32_000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    while not is_free(port := random.SystemRandom().choice(_QUIET_PORTS)):
        pass
    return port


def choose_port(memory: Path) -> int:
    """The port that the file `memory` recalls from last time, or else any free one."""
    with suppress(FileNotFoundError, ValueError):
        if is_free(last := int(memory.read_text())):
            return last
    memory.write_text(str(port := free_port()))
    return port
