"""Prints a task's log and changes of state as they happen, across restarts of the server."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from websockets import ConnectionClosed, InvalidHandshake, Subprotocol
from websockets.asyncio.client import connect

from optio.cli.client import Client, Json, Refused, Unreachable
from optio.cli.output import note
from optio.domain.runs import ENDED, State

RECONNECT_S = 0.25
_AT_REST = {*ENDED, State.NEEDS_ATTENTION}


async def follow(
    client: Client, task_id: str, show: Callable[[Json], None] | None, *, until_merged: bool
) -> str:
    """Return the state in which the task came to rest."""
    last_state = None
    async with aclosing(_frames(client, task_id)) as frames:
        while True:
            frame = await anext(frames)
            if frame["type"] == "task:log" and show:
                show(frame)
            elif frame["type"] == "task:state_changed":
                state: str = frame["toState"]
                if state in _AT_REST or (state == State.PR_OPENED and not until_merged):
                    return state
                if state != last_state:
                    detail = frame.get("prUrl") if state == State.PR_OPENED else frame.get("message")
                    note(f"[{state}] {detail or ''}".rstrip())
                last_state = state


async def _frames(client: Client, task_id: str) -> AsyncGenerator[Json, None]:
    after, ever_connected, waiting = 0, False, False
    while True:
        try:
            async with connect(
                f"ws{client.server.removeprefix('http')}/ws/logs/{task_id}?after={after}",
                subprotocols=[Subprotocol("optio-ws-v1")],
                additional_headers=client.credentials,
                proxy=None,
                max_size=None,
                close_timeout=1,
            ) as socket:
                ever_connected, waiting = True, False
                while True:
                    frame = json.loads(await socket.recv())
                    if frame["type"] == "task:log":
                        after = frame["seq"]
                    yield frame
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code >= 4000:  # the server's refusals: 4000 plus an HTTP status
                status = closed.rcvd.code - 4000
                raise Refused(status, closed.rcvd.reason or f"The log was refused ({status}).") from None
        except (OSError, InvalidHandshake) as error:
            if not ever_connected:
                raise Unreachable(client.server, error) from error
        if not waiting:
            note("Lost the server. Waiting for it to return...")
        waiting = True
        await asyncio.sleep(RECONNECT_S)
