"""A job's stdin that stays open, so that more can be added while it runs."""

from __future__ import annotations

import asyncio
import os
from contextlib import ExitStack


class Input:
    def __init__(self, first: bytes) -> None:
        self._unwritten = bytearray(first)
        self._keys: set[str] = set()
        self._is_ending = False
        self._pipe: int | None = None

    def connect(self, cleanup: ExitStack, handed_over: ExitStack) -> int:
        """The end for the job to read."""
        source, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        handed_over.callback(os.close, source)
        cleanup.callback(self._close)
        self._write()
        return source

    def add(self, key: str, data: bytes) -> None:
        if key not in self._keys and not self._is_ending:
            self._keys.add(key)
            self._unwritten += data
            self._is_ending = not data
            self._write()

    def _write(self) -> None:
        if self._pipe is None:
            return
        try:
            del self._unwritten[: os.write(self._pipe, self._unwritten)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unwritten.clear()
        if self._unwritten:
            asyncio.get_running_loop().add_writer(self._pipe, self._write)
        elif self._is_ending:
            self._close()
        else:
            asyncio.get_running_loop().remove_writer(self._pipe)

    def _close(self) -> None:
        if self._pipe is not None:
            asyncio.get_running_loop().remove_writer(self._pipe)
            os.close(self._pipe)
        self._pipe, self._is_ending = None, True
