"""The session that Optio's calls to other machines share."""

import asyncio
import base64
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest

from optio.kit import outbound
from tests.gateway.support import Provider, whole


@pytest.mark.parametrize(
    ("proxy", "no_proxy", "is_proxied", "login"),
    [
        ("http://{address}", "", True, None),
        ("{address}", "example.invalid", True, None),
        ("http://me:p%40ss@{address}", "", True, b"me:p@ss"),
        ("http://me:p%40ss@{address}", "example.invalid, 127.0.0.1", False, None),
        ("http://{address}", "{address}", False, None),
    ],
)
async def test_the_environments_proxy_is_obeyed(monkeypatch, proxy, no_proxy, is_proxied, login):
    with Provider() as server, ThreadPoolExecutor(1) as thread:  # it plays both the proxy and the host
        thread.submit(server.handle_request)
        server.answers, address = [whole({})], server.url.removeprefix("http://")
        monkeypatch.setenv("http_proxy", proxy.format(address=address))
        monkeypatch.setenv("no_proxy", no_proxy.format(address=address))
        async with outbound.session(aiohttp.ClientTimeout(10)) as http, http.get(f"{server.url}/a") as reply:
            assert await reply.json() == {}
    [call] = server.calls
    assert call.path == (f"{server.url}/a" if is_proxied else "/a")
    assert call.headers["proxy-authorization"] == (login and f"Basic {base64.b64encode(login).decode()}")


async def test_a_proxy_gets_its_login_for_a_tunnel_and_no_error_repeats_it(monkeypatch):
    heads = []

    async def refuse(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"http://me:made-up@{address}")
        monkeypatch.setenv("no_proxy", "")
        async with outbound.session(aiohttp.ClientTimeout(10)) as http:
            for call in http.get, http.ws_connect:
                with pytest.raises(aiohttp.ClientHttpProxyError) as refusal:
                    await call(f"https://{address}/a")
                assert "made-up" not in str(refusal.value)
                assert heads[-1].startswith(f"CONNECT {address} ")
                assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:made-up').decode()}" in heads[-1]
