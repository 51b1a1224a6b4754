import asyncio
import base64
from functools import partial

import pytest

from optio.domain.errors import Unauthenticated
from optio.domain.sandboxes import SandboxSpec
from optio.gateway.proxy import Proxy
from optio.sandboxes import unix
from tests.sandboxes.support import printed, serving

CREDENTIALS = f"Proxy-Authorization: Basic {base64.b64encode(b'optio:live').decode()}\r\n"
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nok"


class OneTurn:
    """In place of the records: the token `live` is that of a turn in this kind of sandbox."""

    def __init__(self, **spec):
        self.spec, self.revoked = SandboxSpec(**spec), asyncio.Event()

    async def admit(self, token):
        if token != "live":
            raise Unauthenticated("It is over.")

    async def sandbox(self, _):
        return self.spec

    async def until_revoked(self, _):
        await self.revoked.wait()


class OpenProxy(Proxy):
    async def refusal(self, address, port):
        return None if str(address) == "127.0.0.1" else "it is not the test's"


@pytest.fixture
def kind():
    return "local"


@pytest.fixture
def heard():
    return asyncio.Queue()


@pytest.fixture
async def origin(heard):
    """Answers at once, then records all that it is sent."""

    async def handle(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        writer.write(ANSWER)
        heard.put_nowait((head + await reader.read()).decode())
        writer.close()

    async with serving(handle) as port:
        yield f"127.0.0.1:{port}"


async def ask(proxy, request, until=None, **spec):
    async with serving(proxy(OneTurn(**spec), []).handle) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(request.encode())
        answer = await (reader.readuntil(until) if until else reader.read())
        writer.close()
        return answer.decode()


async def test_a_tunnel_carries_bytes_untouched(origin, heard):
    answer = await ask(OpenProxy, f"CONNECT {origin} HTTP/1.1\r\n{CREDENTIALS}\r\nhello\r\n\r\n", ANSWER)
    assert answer == f"HTTP/1.1 200 Connected\r\n\r\n{ANSWER.decode()}"
    assert await heard.get() == "hello\r\n\r\n"


@pytest.mark.parametrize(
    ("header", "body"),
    [("Content-Length: 4", "body"), ("Transfer-Encoding: chunked", "4\r\nbody\r\n0\r\n\r\n")],
)
async def test_plain_http_passes_one_request_and_never_the_token(origin, heard, header, body):
    request = f"POST http://{origin}/a?b HTTP/1.1\r\nHost: other\r\n{CREDENTIALS}{header}\r\n\r\n{body}"
    assert await ask(OpenProxy, request * 2, b"ok") == ANSWER.decode().replace("keep-alive", "close")
    assert (
        await heard.get()
        == f"POST /a?b HTTP/1.1\r\nHost: {origin}\r\n{header}\r\nConnection: close\r\n\r\n{body}"
    )


@pytest.mark.parametrize(
    ("request_head", "expected"),
    [
        ("CONNECT {} HTTP/1.1\r\n", 'Proxy-Authenticate: Basic realm="optio"'),
        ("CONNECT {} HTTP/1.1\r\nProxy-Authorization: Basic b3B0aW86ZGVhZA==\r\n", "HTTP/1.1 407"),
        ("CONNECT {} HTTP/1.1\r\nProxy-Authorization: Basic é\r\n", "HTTP/1.1 407"),
        ("CONNECT {} HTTP/1.1\r\n" + CREDENTIALS, "it is the machine that Optio runs on"),
        ("GET http://{}/ HTTP/1.1\r\n" + CREDENTIALS, "HTTP/1.1 403"),
        ("GET /no-host HTTP/1.1\r\n" + CREDENTIALS, "HTTP/1.1 400"),
        ("CONNECT {}99999 HTTP/1.1\r\n" + CREDENTIALS, "HTTP/1.1 400"),
        ("GET http://{}/ HTTP/1.1\r\nA: b\nC: d\r\n", "HTTP/1.1 400"),
    ],
)
async def test_refusals_say_why(origin, request_head, expected):
    assert expected in await ask(Proxy, request_head.format(origin) + "\r\n")


@pytest.mark.parametrize(
    ("allowed", "expected"), [(["127.0.0.1"], "200"), (["localhost"], "403"), ([], "403")]
)
async def test_a_restricted_turn_reaches_only_its_hosts(origin, allowed, expected):
    for start in f"CONNECT {origin}", f"GET http://{origin}/":
        request = f"{start} HTTP/1.1\r\n{CREDENTIALS}\r\nhello\r\n\r\n"
        answer = await ask(OpenProxy, request, b"\r\n", network_policy="restricted", allowed_hosts=allowed)
        assert answer.split()[1] == expected


async def test_an_unrestricted_pod_gets_nothing_of_the_workers_network(origin):
    request = f"CONNECT {origin} HTTP/1.1\r\n{CREDENTIALS}\r\n"
    assert "403" in await ask(partial(OpenProxy, for_pods=True), request, b"\r\n")


async def test_a_tunnel_ends_with_its_token(origin, heard):
    async with serving(OpenProxy(turn := OneTurn(), []).handle) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"CONNECT {origin} HTTP/1.1\r\n{CREDENTIALS}\r\nhello\r\n\r\n".encode())
        await reader.readuntil(ANSWER)
        turn.revoked.set()
        assert (await reader.read(), await heard.get()) == (b"", "hello\r\n\r\n")
        writer.close()


async def test_a_sandbox_gets_out_through_the_proxy(runner, settings, origin, heard):
    proxy_url = runner.proxy_url.replace("//", "//optio:live@")
    async with serving(OpenProxy(OneTurn(), []).handle, unix.listen(settings.gateway_dir / "1.proxy")):
        await printed(runner, f"git ls-remote http://{origin}/repo || true", env={"http_proxy": proxy_url})
    assert (await heard.get()).startswith("GET /repo/info/refs")
