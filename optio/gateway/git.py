"""Git's smart HTTP protocol, for one repo: fetches come from its mirror, and pushes are vetted."""

import re
from contextlib import aclosing

from aiohttp import StreamReader, web

from optio.domain.errors import Forbidden, Incurable, Invalid
from optio.domain.text import cut
from optio.services.hosts import Hosts, Remote
from optio.services.passes import Pass
from optio.services.pushes import Pushes

_FLUSH = b"0000"
_MAX_COMMANDS = 1000
_COMMAND = re.compile(r"[0-9a-f]{40} ([0-9a-f]{40}) ([^\0\n]+)")


class GitRoutes:
    def __init__(self, hosts: Hosts, pushes: Pushes) -> None:
        self._hosts, self._pushes = hosts, pushes

    async def advertise(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        remote, service, turn = await self._remote(request, holder), request.query.get("service"), holder.turn
        # Until its agent starts, a turn wants the branches as the worker has just read them.
        await remote.mirror.refresh(fresh_since=None if turn.started_at else turn.created_at.timestamp())
        preamble = _packet(f"# service={service}\n") + _FLUSH
        if service == "git-upload-pack":
            return await _serve_fetch(request, remote, None, preamble)
        if service != "git-receive-pack":
            raise Invalid("The gateway speaks only git's smart protocol.")
        heads = await remote.mirror.heads(holder.run.repo_branch or "", holder.run.branch or "")
        lines = [f"{sha} refs/heads/{name}" for name, sha in heads.items()] or [
            f"{'0' * 40} capabilities^{{}}"
        ]
        lines[0] += "\0report-status delete-refs ofs-delta"
        body = preamble + b"".join(_packet(f"{line}\n") for line in lines) + _FLUSH
        return web.Response(body=body, content_type="application/x-git-receive-pack-advertisement")

    async def upload_pack(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        return await _serve_fetch(request, await self._remote(request, holder), await request.read())

    async def receive_pack(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        await self._remote(request, holder)
        commands, lines = await _read_commands(request.content), []
        try:
            if len(commands) > 1:
                raise Incurable(f"this task may push only the branch {holder.run.branch}")
            for sha, ref in commands:  # none when git only probes before a large push
                await self._pushes.forward(holder, ref, sha, request.content.iter_any())
                lines = ["unpack ok", f"ok {ref}"]
        except Incurable as refusal:
            reason = cut(" ".join(str(refusal).split()), 1000)
            lines = ["unpack ok", *(f"ng {ref} {reason}" for _, ref in commands)]
        await request.release()  # git reads the answer only after it has sent everything
        body = b"".join(_packet(f"{line}\n") for line in lines) + _FLUSH
        return web.Response(body=body, content_type="application/x-git-receive-pack-result")

    async def _remote(self, request: web.Request, holder: Pass) -> Remote:
        remote = await self._hosts.of(holder.run) if holder.run.repo_url else None
        if not remote or request.match_info["repo"].lower() != remote.address.full_name:
            raise Forbidden("This task may reach only its own repo.")
        return remote


async def _serve_fetch(
    request: web.Request, remote: Remote, wanted: bytes | None, preamble: bytes = b""
) -> web.StreamResponse:
    response = web.StreamResponse()
    response.content_type = f"application/x-git-upload-pack-{'advertisement' if wanted is None else 'result'}"
    await response.prepare(request)
    await response.write(preamble)
    protocol = "version=2" if "version=2" in request.headers.get("git-protocol", "") else ""
    async with aclosing(remote.mirror.upload_pack(protocol, wanted)) as pieces:
        async for piece in pieces:
            await response.write(piece)
    return response


async def _read_commands(body: StreamReader) -> list[tuple[str, str]]:
    """The new commit and the ref of each update that a push asks for."""
    commands: list[tuple[str, str]] = []
    try:
        while size := int(await body.readexactly(4), 16):
            command = _COMMAND.match((await body.readexactly(size - 4)).decode()) if size > 4 else None
            if not command or len(commands) == _MAX_COMMANDS:
                raise ValueError
            commands.append((command[1], cut(command[2], 1000)))
    except (ValueError, EOFError):
        raise Invalid("That is not a push that the gateway can read.") from None
    return commands


def _packet(text: str) -> bytes:
    data = text.encode()
    return b"%04x%s" % (len(data) + 4, data)
