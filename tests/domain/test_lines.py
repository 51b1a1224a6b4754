from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optio.domain.lines import MAX_LINE_BYTES, Lines
from tests.domain import quick


def read(stream, cuts, offset=0):
    lines, edges = Lines(offset), pairwise([0, *sorted(cuts), len(stream)])
    batches = [batch for start, end in edges for batch in lines.feed(stream[start:end])]
    batches += lines.feed(b"", is_last=True)
    spans = [span for span, _ in batches]
    assert [offset, *(span.stop for span in spans)] == [*(span.start for span in spans), offset + len(stream)]
    return batches


def lines_of(batches):
    return [line for _, lines in batches for line in lines]


@quick
@given(st.lists(st.sampled_from([b"a", b"\n", b"\r\n", "é🙂".encode(), b"\xff"])).map(b"".join), st.data())
def test_any_cutting_gives_the_same_lines_and_any_span_is_a_place_to_resume(stream, data):
    expected = stream.removesuffix(b"\n").decode(errors="replace").split("\n") if stream else []
    batches = read(stream, data.draw(st.lists(st.integers(0, len(stream)))))
    assert lines_of(batches) == expected
    for done, (span, _) in enumerate(batches):
        assert lines_of(batches[:done] + read(stream[span.start :], [], span.start)) == expected


@pytest.mark.parametrize("piece", [1 << 16, 1 << 30])
def test_a_huge_line_is_cut_and_the_next_is_whole(piece):
    stream = b"a" * (MAX_LINE_BYTES + 100_000) + b"\nnext"
    lines = lines_of(read(stream, range(0, len(stream), piece)))
    assert [len(line) for line in lines] == [MAX_LINE_BYTES, 4]


def test_a_flood_comes_in_batches():
    assert [len(lines) for _, lines in read(b"a\n" * 12_000, [])] == [5000, 5000, 2000]
