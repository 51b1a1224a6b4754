"""The worker's end of a connection to a runner, which lives among agents and so is not trusted."""

import asyncio
import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Self
from uuid import UUID, uuid4

from pydantic import BaseModel, ValidationError

from optio.domain.errors import Curable, Incurable, Invalid, OptioError, TooLarge
from optio.sandboxes.base import Exit, Job, Output, RunnerUnreachable, TurnStopped
from optio.sandboxes.runner.wire import CHUNK, VERSION, Wire

_FRAME_LIMIT = CHUNK + (256 << 10)
_HELLO_TIMEOUT_S = 20
PING_GAP_S, PING_TIMEOUT_S = 10.0, 30.0
_BROKEN = (OSError, EOFError, ValueError, RecursionError)
_ERRORS: dict[str, type[OptioError]] = {"stopped": TurnStopped, "invalid": Invalid}


class OtherProtocol(Incurable):
    pass


class _Hello(BaseModel):
    root: str
    env: dict[str, str]
    gateway_url: str
    proxy_url: str | None
    machine: str = ""


class _Reply(BaseModel):
    id: int
    error: str | None = None
    message: str = ""
    found: bool = True
    exit: Exit | None = None
    size: int = 0


class Connection:
    """A `Runner`, over any byte stream."""

    def __init__(self, wire: Wire, hello: _Hello) -> None:
        self.root = hello.root
        self.env: Mapping[str, str] = hello.env
        self.gateway_url = hello.gateway_url
        self.proxy_url = hello.proxy_url
        self.machine = hello.machine
        """As `uname -m` says it."""
        self._wire = wire
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[tuple[_Reply, bytes] | None]] = {}
        self.broken: str | None = None
        """Why it can be used no more."""
        self._chores = [asyncio.create_task(self._listen()), asyncio.create_task(self._keep_alive())]

    @classmethod
    async def open(cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Self:
        wire = Wire(reader, writer)
        try:
            async with asyncio.timeout(_HELLO_TIMEOUT_S):
                hello, _ = await wire.receive(_FRAME_LIMIT)
            if isinstance(hello, dict) and hello.get("version") != VERSION:
                raise OtherProtocol(
                    f"The sandbox's runner speaks protocol {hello.get('version')!r:.20} and this Optio "
                    f"{VERSION}. Run the release that made the sandbox until its tasks end, or cancel them."
                )
            return cls(wire, _Hello.model_validate(hello))
        except BaseException as error:
            wire.close()
            if isinstance(error, _BROKEN):
                raise RunnerUnreachable(f"The sandbox did not answer: {_describe(error)}.") from error
            raise

    async def close(self) -> None:
        self._break("it was closed")
        await asyncio.wait(self._chores)

    async def which(self, command: str) -> str | None:
        reply, path = await self._call("which", command=command)
        return path.decode(errors="replace") if reply.found else None

    async def start(self, turn: UUID, step: str, job: Job) -> None:
        fields = vars(job) | {"argv": list(job.argv), "env": dict(job.env), "files": dict(job.files)}
        del fields["stdin"]
        await self._call("start", job.stdin.encode(errors="replace"), turn=str(turn), step=step, job=fields)

    async def read(self, turn: UUID, step: str, offset: int) -> Output | None:
        reply, data = await self._call("read", turn=str(turn), step=step, offset=offset)
        return Output(data, reply.exit) if reply.found else None

    async def tell(self, turn: UUID, step: str, key: str, text: str) -> None:
        await self._call("tell", text.encode(errors="replace"), turn=str(turn), step=step, key=key)

    async def stop(self, turn: UUID) -> None:
        await self._call("stop", turn=str(turn))

    async def remove(self, turn: UUID, folders: Sequence[str]) -> None:
        await self._call("remove", turn=str(turn), folders=list(folders))

    async def write_file(self, path: str, data: bytes) -> None:
        upload = uuid4().hex
        for offset in range(0, len(data) or 1, CHUNK):
            chunk, last = data[offset : offset + CHUNK], offset + CHUNK >= len(data)
            await self._call("write_file", chunk, path=path, upload=upload, offset=offset, last=last)

    async def read_file(self, path: str, limit: int) -> bytes | None:
        content = io.BytesIO()
        while True:
            reply, chunk = await self._call("read_file", path=path, offset=content.tell())
            if not reply.found:
                return None
            content.write(chunk)
            if max(reply.size, content.tell()) > limit:
                raise TooLarge(f"{path} is larger than the limit of {limit} bytes.")
            if len(chunk) < CHUNK:
                return content.getvalue()

    async def _call(self, op: str, data: bytes = b"", **args: object) -> tuple[_Reply, bytes]:
        request = next(self._ids)
        waiting: asyncio.Future[tuple[_Reply, bytes] | None] = asyncio.Future()
        self._waiting[request] = waiting
        try:
            if not self.broken:
                await self._wire.send({"id": request, "op": op, "args": args}, data)
            answer = None if self.broken and not waiting.done() else await waiting
        except OSError as error:
            answer = None
            self._break(_describe(error))
        except asyncio.CancelledError:
            self._wire.post({"id": request, "op": "cancel"})
            raise
        finally:
            del self._waiting[request]
        if not answer:
            raise RunnerUnreachable(f"The connection to the sandbox broke: {self.broken}.")
        if error_kind := answer[0].error:
            raise _ERRORS.get(error_kind, Curable)(answer[0].message[:2000])
        return answer

    async def _listen(self) -> None:
        try:
            while True:
                header, data = await self._wire.receive(_FRAME_LIMIT)
                reply = _Reply.model_validate(header)
                if (waiting := self._waiting.get(reply.id)) and not waiting.done():
                    waiting.set_result((reply, data))
        except _BROKEN as error:
            self._break(_describe(error))

    async def _keep_alive(self) -> None:
        """Asks the runner itself, because any hop on the way to a pod may die in silence."""
        try:
            while True:
                await asyncio.sleep(PING_GAP_S)
                await asyncio.wait_for(self._call("ping"), PING_TIMEOUT_S)
        except (TimeoutError, OptioError):
            self._break("the runner stopped answering")

    def _break(self, reason: str) -> None:
        if not self.broken:
            self.broken = reason
            self._wire.close()
            for chore in self._chores:
                chore.cancel()
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_result(None)


def _describe(error: BaseException) -> str:
    if isinstance(error, EOFError):
        return "the runner hung up"
    if isinstance(error, ValidationError):
        return "the runner's answer made no sense"
    return str(error) or type(error).__name__
