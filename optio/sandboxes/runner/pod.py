"""The runner as a pod's first process."""

from __future__ import annotations

import os
import signal
import socket
import struct
import threading
from pathlib import Path

from . import processes, server

_ADDRESS = "\0optio-runner"  # abstract, so no agent can delete or replace it
_NOT_FOR_JOBS = ("OPTIO_", "KUBERNETES_")


def main(config: server.Config) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_ADDRESS)
    listener.listen(socket.SOMAXCONN)
    processes.forbid_tracing()
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM})
    threading.Thread(target=_exit_when_deleted, daemon=True).start()
    of_image = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_FOR_JOBS)}
    last_on_path = config["env"]["PATH"]
    config["env"] |= of_image | {"PATH": os.pathsep.join([*os.get_exec_path(), last_on_path])}
    server.run(listener, config, _came_by_exec)


def _exit_when_deleted() -> None:
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid:  # only a sender outside the pod has no pid in it
        pass
    os._exit(0)


def _came_by_exec(peer: socket.socket) -> bool:
    """Its parent is outside the pod. An agent that got in could start jobs that outlive its turn."""
    pid, _, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1] == b"0"
    except OSError:
        return False
