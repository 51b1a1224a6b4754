"""WebSockets: one JSON object a frame, from server to client only."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import Any
from uuid import UUID

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from optio.api.rates import remote_address
from optio.api.requests import Services, core_of, identify
from optio.api.views import log_line
from optio.db import events, runs
from optio.db.database import Unavailable
from optio.domain.access import Caller, Role
from optio.domain.encoding import to_json
from optio.domain.errors import Forbidden, NotFound, TooOften, Unauthenticated
from optio.domain.runs import Kind
from optio.domain.values import instant
from optio.services.accounts import groups, keys
from optio.services.core import Core
from optio.services.runs import streams

routes = APIRouter()

PROTOCOL = "optio-ws-v1"
MAX_PER_ADDRESS = 50
_RECHECK_S = 30
_TOKEN_PREFIX = "optio-auth-"

Frame = dict[str, Any]
Frames = AsyncGenerator[Frame]

_open_by_address = Counter[str | None]()


@routes.websocket("/ws/logs/{task_id}")
async def task_log(socket: WebSocket, core: Services, task_id: str, after: int | None = None) -> None:
    await serve(socket, lambda caller: run_frames(core, caller, task_id, after))


@routes.websocket("/ws/workflow-runs/{task_id}/logs")
async def workflow_run_log(socket: WebSocket, core: Services, task_id: str, after: int | None = None) -> None:
    async def frames(caller: Caller) -> Frames:
        async with aclosing(run_frames(core, caller, task_id, after)) as stream:
            async for frame in stream:
                yield _as_workflow_run(frame)

    await serve(socket, frames)


@routes.websocket("/ws/events")
async def workspace_events(socket: WebSocket, core: Services) -> None:
    async def frames(caller: Caller) -> Frames:
        caller.require(Role.VIEWER)
        async with aclosing(streams.of_workspace(core.db, caller.workspace_id)) as stream:
            async for event, is_replayed in stream:
                frame = _marked(_event_frame(event), is_replayed)
                yield _as_workflow_run(frame) if "workflowId" in frame else frame

    await serve(socket, frames)


async def run_frames(core: Core, caller: Caller, task_id: str, after: int | None) -> Frames:
    run = None
    with suppress(ValueError):
        await streams.require_reader(core.db, caller, UUID(task_id))
        run = await runs.find(core.db, UUID(task_id))
    if not run:
        raise NotFound("There is no task with that id.")
    if run.workspace_id != caller.workspace_id:
        raise Forbidden("That task is in another workspace.")
    async with aclosing(streams.of_run(core.db, run.id, after and min(after, 10**12))) as stream:
        async for item, is_replayed in stream:
            yield _marked(_frame(item, run.kind), is_replayed)


def _frame(item: Any, kind: Kind) -> Frame:
    """`item` is the row of a log entry, of an event or of the run, which only their columns tell apart."""
    if "content" in item._fields:
        return log_line(item, kind) | {"type": "task:log"}
    if "txid" in item._fields:
        return _event_frame(item)
    standing = {"fromState": item.state, "toState": item.state, "timestamp": instant(item.updated_at)}
    return {"type": f"task:{events.MOVED}", "taskId": item.id} | standing | events.move_details(item)


def _event_frame(event: Any) -> Frame:
    frame = {"type": f"task:{event.type}", "taskId": event.run_id, "timestamp": instant(event.created_at)}
    if event.to_state:
        frame |= {"fromState": event.from_state, "toState": event.to_state}
        frame |= {"trigger": event.trigger, "message": event.message}
    return frame | dict(event.details)


def _as_workflow_run(frame: Frame) -> Frame:
    return frame | {"type": frame["type"].replace("task:", "workflow_run:"), "workflowRunId": frame["taskId"]}


def _marked(frame: Frame, is_replayed: bool) -> Frame:
    return frame | {"catchUp": True} if is_replayed else frame


async def serve(socket: WebSocket, frames: Callable[[Caller], Frames]) -> None:
    """`frames` checks what the caller may see.

    A refusal is a close after the handshake, because that is all that a browser lets a page see.
    """
    offered, address = socket.scope["subprotocols"], remote_address(socket)
    await socket.accept(PROTOCOL if PROTOCOL in offered else None)
    token = next(
        (name.removeprefix(_TOKEN_PREFIX) for name in offered if name.startswith(_TOKEN_PREFIX)), None
    )
    _open_by_address[address] += 1
    try:
        if address and _open_by_address[address] > MAX_PER_ADDRESS:
            raise TooOften(f"One address may hold {MAX_PER_ADDRESS} sockets.")
        caller = await identify(socket, token, anyone=True)
        await _send_until_closed(socket, frames(caller), _notice_lost_access(await core_of(socket), caller))
    except (Unauthenticated, Forbidden, NotFound, TooOften) as refusal:
        await _close(socket, 4000 + refusal.http_status, str(refusal))
    except Unavailable:
        await _close(socket, status.WS_1013_TRY_AGAIN_LATER, "Try again.")
    finally:
        _open_by_address.subtract([address])
        if not _open_by_address[address]:
            del _open_by_address[address]


async def _close(socket: WebSocket, code: int, reason: str) -> None:
    with suppress(RuntimeError, WebSocketDisconnect):
        await socket.close(code, reason[:120])


async def _notice_lost_access(core: Core, caller: Caller) -> None:
    if not caller.key_id:  # there is no signing in
        return await asyncio.Future[None]()
    hints = groups.access_hint(caller.workspace_id), keys.revocation_hint(caller.key_id)
    with core.db.feed.listen(*hints) as listener:
        while True:
            await keys.confirm(core.db, caller)
            await listener.wait(_RECHECK_S)


async def _send_until_closed(socket: WebSocket, frames: Frames, guard: Coroutine[None, None, None]) -> None:
    async def send() -> None:
        async with aclosing(frames):
            async for frame in frames:
                await socket.send_text(to_json(frame).decode())

    async def notice_close() -> None:
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass

    tasks = [asyncio.create_task(work) for work in (send(), notice_close(), guard)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with suppress(WebSocketDisconnect):
            done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
