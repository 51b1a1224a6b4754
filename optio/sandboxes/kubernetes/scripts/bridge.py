"""Joins an exec's stdin and stdout to the runner's socket."""

import os
import socket
import threading
import time


def copy(source: int, sink: int) -> None:
    try:
        while data := os.read(source, 1 << 18):
            while data:
                data = data[os.write(sink, data) :]
    finally:
        os._exit(0)


with open("/proc/self/comm", "w") as name:  # noqa: PTH123 (pathlib is slow to import)
    name.write("optio-bridge")  # which `pkill python` does not match
runner = socket.socket(socket.AF_UNIX)
while runner.connect_ex("\0optio-runner"):  # it is still starting: its death would end this process too
    time.sleep(0.005)
threading.Thread(target=copy, args=(0, runner.fileno())).start()
copy(runner.fileno(), 1)
