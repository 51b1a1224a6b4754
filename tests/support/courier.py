"""Stands between a git host and Optio, and delivers each webhook twice, late and out of order."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx


@contextmanager
def unruly_courier():
    """Yields its `url`, and the `answers` that it got from the `target` that the test sets."""
    courier, chance, closing = SimpleNamespace(target=None, answers=[]), random.Random(6), threading.Event()

    def deliver(path, headers, body, delay):
        if not closing.wait(delay):
            reply = http.post(courier.target + path, headers=headers, content=body)
            courier.answers.append(reply.status_code)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            for _ in range(2):
                threads.submit(deliver, self.path, headers, body, chance.uniform(0, 0.4))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with (
        httpx.Client(trust_env=False, timeout=30) as http,
        ThreadPoolExecutor(16) as threads,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        courier.url = f"http://127.0.0.1:{server.server_port}"
        threads.submit(server.serve_forever, 0.05)
        try:
            yield courier
        finally:
            closing.set()
            server.shutdown()
