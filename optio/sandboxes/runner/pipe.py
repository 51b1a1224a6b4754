"""Reads what a job prints."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from .wire import CHUNK

_PIPE_BYTES = 64 << 10
_LONGEST_REST_S = 0.25


class Pipe:
    """A pipe whose contents go to `sink`, the last of them at clean-up.

    Until someone asks, output gathers in the pipe for as long as that has room, and costs one read.
    """

    def __init__(self, sink: Callable[[bytes], None], cleanup: ExitStack, handed_over: ExitStack) -> None:
        self._sink, self._loop = sink, asyncio.get_running_loop()
        self._source, self.inlet = os.pipe()
        self._rest: asyncio.TimerHandle | None = None
        self._poured_at = time.monotonic()
        os.set_blocking(self._source, False)
        self._loop.add_reader(self._source, self._pour)
        handed_over.callback(os.close, self.inlet)
        cleanup.callback(self._close)

    def wake(self) -> None:
        if self._end_rest():
            self._loop.add_reader(self._source, self._pour)
            self._pour()

    def _pour(self) -> None:
        with suppress(BlockingIOError):
            data, now = os.read(self._source, _PIPE_BYTES), time.monotonic()
            self._loop.remove_reader(self._source)
            if data:
                seconds_to_fill = (now - self._poured_at) * _PIPE_BYTES / len(data)
                self._rest = self._loop.call_later(min(seconds_to_fill / 4, _LONGEST_REST_S), self.wake)
                self._poured_at = now
                self._sink(data)

    def _end_rest(self) -> bool:
        rest, self._rest = self._rest, None
        if rest:
            rest.cancel()
        return rest is not None

    def _close(self) -> None:
        self._end_rest()
        self._loop.remove_reader(self._source)
        with suppress(BlockingIOError):
            if data := os.read(self._source, CHUNK):  # as much as a pipe can be made to hold
                self._sink(data)
        os.close(self._source)
