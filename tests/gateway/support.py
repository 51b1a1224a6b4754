"""Calling the gateway as a sandbox does, and playing the provider behind it."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx


def gateway_client(server, token):
    [socket] = (server.data / "gateway").glob("*.gateway")
    transport, headers = httpx.HTTPTransport(uds=str(socket)), {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url="http://gateway", transport=transport, headers=headers, timeout=30)


class Provider(ThreadingHTTPServer):
    """Gives the `answers` in turn: a status, headers, and pieces. A piece may be a function to call."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.calls = [], []


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        if self.command == "GET" and self.path.partition("?")[0].endswith(
            "/models"
        ):  # a key is tried when it is stored
            status, headers, pieces = whole({})
        else:
            self.server.calls.append(call)
            status, headers, pieces = self.server.answers.pop(0)
        self.send_response(status)
        for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        try:
            for piece in [*pieces, b""]:
                if callable(piece):
                    piece()
                else:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        except ConnectionError:
            self.close_connection = True

    do_GET = do_POST = do_DELETE = answer  # noqa: N815


def hang_up():
    raise ConnectionError


def whole(body, status=200, **headers):
    return status, {"Content-Type": "application/json", **headers}, [json.dumps(body).encode()]


def stream(*events):
    pieces = [event if callable(event) else f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events]
    return 200, {"Content-Type": "text/event-stream"}, pieces
