"""Git's smart HTTP protocol, for a repo and its submodules. Fetches come from mirrors; pushes are vetted."""

import re
from binascii import unhexlify
from contextlib import aclosing

from aiohttp import StreamReader, web

from optio.domain.agents import Purpose
from optio.domain.errors import Forbidden, Incurable, Invalid
from optio.domain.text import cut
from optio.forges.mirror import Mirror
from optio.services.execution.passes import Pass
from optio.services.pulls.hosts import Hosts
from optio.services.pulls.pushes import Pushes

_FLUSH = b"0000"
_MAX_COMMANDS = 1000
_COMMAND = re.compile(r"[0-9a-f]{40} ([0-9a-f]{40}) ([^\0\n]+)")


class GitRoutes:
    def __init__(self, hosts: Hosts, pushes: Pushes) -> None:
        self._hosts, self._pushes = hosts, pushes

    async def advertise(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        service, turn = request.query.get("service"), holder.turn
        mirror = await self.mirror(request, holder, to_write=service != "git-upload-pack")
        # Until its agent starts, a turn wants the branches as the worker has just read them.
        await mirror.refresh(fresh_since=None if turn.started_at else turn.created_at.timestamp())
        preamble = _packet(f"# service={service}\n") + _FLUSH
        if service == "git-upload-pack":
            return await _serve_fetch(request, mirror, None, preamble)
        if service != "git-receive-pack":
            raise Invalid("The gateway speaks only git's smart protocol.")
        heads = await mirror.heads(holder.run.repo_branch or "", holder.run.branch or "")
        lines = [f"{sha} refs/heads/{name}" for name, sha in heads.items()] or [
            f"{'0' * 40} capabilities^{{}}"
        ]
        lines[0] += "\0report-status delete-refs ofs-delta"
        body = preamble + b"".join(_packet(f"{line}\n") for line in lines) + _FLUSH
        return web.Response(body=body, content_type="application/x-git-receive-pack-advertisement")

    async def upload_pack(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        return await _serve_fetch(request, await self.mirror(request, holder), await request.read())

    async def receive_pack(self, request: web.Request, holder: Pass) -> web.StreamResponse:
        await self.mirror(request, holder, to_write=True)
        commands, lines = await read_commands(request.content), []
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

    async def mirror(self, request: web.Request, holder: Pass, *, to_write: bool = False) -> Mirror:
        """Of the repo that the request names, if the turn may reach it."""
        name = request.match_info["repo"].lower().rstrip("/").removesuffix(".git")
        if to_write and (purpose := holder.turn.recipe.purpose) is not Purpose.WORK:
            raise Forbidden(f"This turn is only to {purpose}, so it may not push.")
        remote = await self._hosts.of(holder.run) if holder.run.repo_url else None
        if remote and name == remote.address.full_name:
            return remote.mirror
        if remote and name in holder.turn.recipe.submodules and not to_write:
            return remote.mirror.of_submodule(f"{remote.address.host_url}/{name}")
        raise Forbidden("This task may reach only its own repo, and read its base branch's submodules.")


async def _serve_fetch(
    request: web.Request, mirror: Mirror, wanted: bytes | None, preamble: bytes = b""
) -> web.StreamResponse:
    response = web.StreamResponse()
    response.content_type = f"application/x-git-upload-pack-{'advertisement' if wanted is None else 'result'}"
    await response.prepare(request)
    await response.write(preamble)
    protocol = "version=2" if "version=2" in request.headers.get("git-protocol", "") else ""
    async with aclosing(mirror.upload_pack(protocol, wanted)) as pieces:
        async for piece in pieces:
            await response.write(piece)
    return response


async def read_commands(body: StreamReader) -> list[tuple[str, str]]:
    """The new commit and the ref of each update that a push asks for."""
    commands: list[tuple[str, str]] = []
    try:
        while size := int.from_bytes(unhexlify(await body.readexactly(4))):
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
