"""The way out of a sandbox that has no route of its own: an HTTP proxy for live turns."""

import asyncio
import base64
import errno
import re
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from optio.domain import egress
from optio.domain.errors import Unauthenticated
from optio.kit.background import meanwhile
from optio.sandboxes.runner.relay import Streams, splice
from optio.services.execution.passes import Pass, Passes

_HEAD_TIMEOUT_S = 60
_CONNECT_TIMEOUT_S = 10
_REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
_HEADER = re.compile(r"([!-9;-~]+):[ \t]*([^\r\n]*)")
_INTERIM = re.compile(rb"HTTP/\S+ 1")
_KEEP_OPEN = re.compile(rb"(?im)^(connection|keep-alive):.*\n")
_FOR_THE_PROXY = {"connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"}


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        self.status, self.reason = status, reason

    def response(self) -> bytes:
        # Of a refused CONNECT, clients show the status line at most, so the reason is there too.
        reason = self.reason.encode("ascii", "replace").decode()
        head = [f"HTTP/1.1 {self.status.value} {reason}", "Content-Type: text/plain", "Connection: close"]
        if self.status is HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            head.append('Proxy-Authenticate: Basic realm="optio"')
        return _head([*head, f"Content-Length: {len(reason) + 1}"]) + f"{reason}\n".encode()


@dataclass(frozen=True)
class _Request:
    method: str
    host: str
    port: int
    headers: dict[str, str]
    onward_head: bytes

    @property
    def token(self) -> str:
        scheme, _, credentials = self.headers.get("proxy-authorization", "").partition(" ")
        with suppress(ValueError):
            if scheme.lower() == "basic":
                return base64.b64decode(credentials).decode().partition(":")[2]
        return ""


class Proxy:
    def __init__(
        self, passes: Passes, own_servers: Sequence[tuple[str, int]], *, for_pods: bool = False
    ) -> None:
        self._passes, self._own_servers, self._for_pods = passes, own_servers, for_pods

    def protocol(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self.handle)

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            try:
                request = await _read_request(reader)
                holder = await self._admit(request)
                server = await self._connect(request.host, request.port)
            except _Refused as refused:
                _write(writer, refused.response())
                return
            with closing(server[1]), meanwhile(self._cut_when_revoked(holder, writer, server[1])):
                if request.method == "CONNECT":
                    _write(writer, _head(["HTTP/1.1 200 Connected"]))
                    await splice((reader, writer), server)
                else:
                    await _forward(request, (reader, writer), server)

    async def _admit(self, request: _Request) -> Pass:
        """Before the name is looked up, since a lookup alone can carry a secret out."""
        try:
            holder = await self._passes.admit(request.token)
            sandbox = await self._passes.sandbox(holder)
        except Unauthenticated:
            raise _Refused(
                HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "A running turn's token is needed"
            ) from None
        # An unrestricted pod has the cluster's network, and must not gain the worker's.
        needs_listing = sandbox.is_restricted or self._for_pods
        if needs_listing and not egress.is_listed(request.host, sandbox.allowed_hosts):
            raise _Refused(HTTPStatus.FORBIDDEN, f"{request.host} is not in this task's allowedHosts")
        return holder

    async def _cut_when_revoked(self, holder: Pass, *ends: asyncio.StreamWriter) -> None:
        await self._passes.until_revoked(holder)
        for end in ends:
            end.transport.abort()

    async def refusal(self, address: egress.Address, port: int) -> str | None:
        own = []
        for host, own_port in self._own_servers:
            if own_port == port:
                with suppress(OSError):
                    own += [(server, port) for server in await _resolve(host)]
        rule = partial(egress.refusal, address, port, own_servers=own)
        return rule(is_this_host=False) or rule(is_this_host=_is_this_host(address))

    async def _connect(self, host: str, port: int) -> Streams:
        try:
            addresses = await _resolve(host)
        except (OSError, UnicodeError):
            raise _Refused(HTTPStatus.BAD_GATEWAY, f"The name {host} was not found") from None
        refusals = {address: await self.refusal(address, port) for address in addresses}
        if all(refusals.values()):
            reason = refusals[addresses[0]]
            raise _Refused(HTTPStatus.FORBIDDEN, f"Optio's sandboxes may not reach {host}:{port}: {reason}")
        for address in addresses:
            try:
                if not refusals[address]:
                    return await asyncio.wait_for(
                        asyncio.open_connection(str(address), port), _CONNECT_TIMEOUT_S
                    )
            except OSError as error:
                failure = error.strerror or "no answer"
        raise _Refused(HTTPStatus.BAD_GATEWAY, f"Could not connect to {host}:{port}: {failure}")


async def _read_request(reader: asyncio.StreamReader) -> _Request:
    try:
        return _parse(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _HEAD_TIMEOUT_S))
    except (ValueError, asyncio.LimitOverrunError):
        raise _Refused(HTTPStatus.BAD_REQUEST, "Expected CONNECT host:port, or a full http:// URL") from None


def _parse(head: bytes) -> _Request:
    first, *lines = head.decode("latin-1").split("\r\n")[:-2]
    method, target, version = _groups(_REQUEST_LINE, first)
    headers = [_groups(_HEADER, line) for line in lines]
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or not (url.port if method == "CONNECT" else url.scheme == "http"):
        raise ValueError(target)
    path = target[len(f"http://{url.netloc}") :]
    onward = [
        f"{method} {path if path.startswith('/') else f'/{path}'} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        *(f"{name}: {value}" for name, value in headers if name.lower() not in _FOR_THE_PROXY),
        "Connection: close",
    ]
    by_name = {name.lower(): value.strip() for name, value in headers}
    return _Request(method, url.hostname, url.port or 80, by_name, _head(onward))


def _groups(pattern: re.Pattern[str], line: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(line)):
        raise ValueError(line)
    return match.groups()


async def _forward(request: _Request, client: Streams, server: Streams) -> None:
    """Pass on one request and no more: a second would carry the token, and may be for another host."""

    async def send() -> None:
        with closing(server[1]), suppress(OSError, EOFError, ValueError):
            _write(server[1], request.onward_head)
            if "chunked" in request.headers.get("transfer-encoding", "").lower():
                await _copy_chunks(client[0], server[1])
            else:
                await _copy_exactly(client[0], server[1], int(request.headers.get("content-length", 0)))
            while await client[0].read(1 << 16):
                pass

    with meanwhile(send()):
        while _INTERIM.match(head := await server[0].readuntil(b"\r\n\r\n")):
            _write(client[1], head)
        _write(client[1], _KEEP_OPEN.sub(b"", head[:-2]) + b"Connection: close\r\n\r\n")
        while data := await server[0].read(1 << 18):
            _write(client[1], data)
            await client[1].drain()


async def _copy_chunks(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while size := int((await reader.readline()).partition(b";")[0], 16):
        _write(writer, b"%x\r\n" % size)
        await _copy_exactly(reader, writer, size + len(b"\r\n"))
    _write(writer, b"0\r\n\r\n")


async def _copy_exactly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, size: int) -> None:
    while size > 0:
        if not (data := await reader.read(min(size, 1 << 18))):
            raise EOFError
        size -= len(data)
        _write(writer, data)
        await writer.drain()


async def _resolve(host: str) -> list[egress.Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(address[0]) for *_, address in found))


def _is_this_host(address: egress.Address) -> bool:
    """Only a machine's own addresses can be bound. Nothing is sent."""
    address = egress.unwrap(address)
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True


def _head(lines: list[str]) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if writer.is_closing():
        raise ConnectionResetError  # uvloop would raise RuntimeError
    writer.write(data)
