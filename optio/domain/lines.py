"""Splitting an agent's output into lines, in bounded memory."""

from collections.abc import Iterator

MAX_LINE_BYTES = 8 << 20
_BATCH_LINES = 5000


class Lines:
    """Takes output piece by piece. The part of a line past `MAX_LINE_BYTES` is dropped."""

    def __init__(self, offset: int) -> None:
        self.read_to = offset
        self._batched_to = offset
        self._unfinished = bytearray()

    def feed(self, data: bytes, *, is_last: bool = False) -> Iterator[tuple[range, list[str]]]:
        """Batches of whole lines, each with the span of the output that it covers."""
        *finished, rest = data.split(b"\n")
        for start in range(0, len(finished), _BATCH_LINES):
            lines = finished[start : start + _BATCH_LINES]
            self.read_to += sum(map(len, lines)) + len(lines)
            yield self._batch(lines)
        self.read_to += len(rest)
        self._unfinished += rest[: MAX_LINE_BYTES - len(self._unfinished)]
        if is_last and self._unfinished:
            yield self._batch([b""])

    def _batch(self, lines: list[bytes]) -> tuple[range, list[str]]:
        lines[0] = bytes(self._unfinished + lines[0])[:MAX_LINE_BYTES]
        self._unfinished.clear()
        span, self._batched_to = range(self._batched_to, self.read_to), self.read_to
        return span, [line.decode(errors="replace") for line in lines]
