"""What really ran, and what the model really answered, as seen from outside Optio."""

import json
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import psutil

USAGE = {"input_tokens": 1000, "output_tokens": 100}


@dataclass
class Execution:
    """One agent process."""

    name: str
    task: str
    label: str
    turn: str
    sandbox: psutil.Process | None
    began: float
    ended: float | None = None
    asked: int = 0
    answered: int = 0
    printed: int = 0
    """Set only if it ran to its end."""


class Witness:
    def __init__(self, path):
        self.executions, self.served = [], Counter()
        self._servers = [
            ThreadingUnixStreamServer(str(path), _Agent),
            ThreadingHTTPServer(("127.0.0.1", 0), _Model),
        ]
        self.model_url = f"http://127.0.0.1:{self._servers[1].server_port}"
        for server in self._servers:
            server.witness, server.daemon_threads = self, True
            server.socket.listen(256)
            threading.Thread(target=server.serve_forever, daemon=True).start()

    @property
    def at_work(self):
        return [each for each in self.executions if not each.ended]


class _Agent(StreamRequestHandler):
    def handle(self):
        pid, _, _ = struct.unpack("3i", self.request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        sandbox = None
        with suppress(psutil.Error):
            sandbox = next((each for each in psutil.Process(pid).parents() if each.name() == "bwrap"), None)
        if not (hello := self.rfile.readline()):
            return
        execution = Execution(**json.loads(hello), sandbox=sandbox, began=time.time())
        self.server.witness.executions.append(execution)
        for line in self.rfile:
            for fact, count in json.loads(line).items():
                setattr(execution, fact, getattr(execution, fact) + count)
        execution.ended = time.time()


class _Model(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(OSError, ValueError):  # a worker was killed
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            self.server.witness.served[request["metadata"]["user_id"]] += 1
            time.sleep(0.2)
            body = json.dumps({"type": "message", "model": request["model"], "content": [], "usage": USAGE})
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
