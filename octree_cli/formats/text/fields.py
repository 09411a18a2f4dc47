"""The columns of a table other than the coordinates."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from itertools import count
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli import parallel
from octree_cli.formats.scan import narrowed
from octree_cli.formats.text import kernels
from octree_cli.formats.text.dialect import FORMULA
from octree_cli.formats.text.rows import Layout, Text

_GUARDED_FORMULA = re.compile(f"^'(?={FORMULA.pattern})")


def other_columns(
    text: Text, row_starts: NDArray[np.int64], layout: Layout
) -> Iterator[tuple[int, NDArray[Any]]]:
    """The number and values of each column that is no axis, no list and not wholly empty."""
    if not len(row_starts):
        return
    data = text.data if text.data[-1:] == b"\n" else text.data[:] + b"\n"
    marks = ord(layout.dialect.separator), ord(layout.dialect.decimal_mark)

    def take(cursors: NDArray[np.int64]) -> tuple[int, NDArray[np.int64], NDArray[np.float64]]:
        """One field of each row. The cursors move past it."""
        spans, values = np.empty((len(cursors), 2), np.int64), np.empty(len(cursors))

        def take_part(part: slice) -> int:
            scratch = np.empty(kernels.SCRATCH_SIZE, np.uint8)
            arrays = cursors[part], spans[part], values[part], scratch
            return kernels.take_field(np.frombuffer(data, np.uint8), *marks, *arrays)

        return reduce(or_, parallel.each(take_part, parallel.parts(len(cursors)))), spans, values

    cursors = row_starts.copy()
    for column in count():
        if not (cursors != kernels.ENDED).any():
            return
        kinds, spans, values = take(cursors)
        if column in layout.lists:
            for taken in range(int(values.max())):
                longer = cursors[values > taken]
                take(longer)
                cursors[values > taken] = longer
        elif column not in layout.axes and kinds != kernels.EMPTY:
            yield column, _typed(kinds, data, spans, values)


def _typed(kinds: int, data: Any, spans: NDArray[np.int64], values: NDArray[Any]) -> NDArray[Any]:
    """Numbers, if every field is one or is empty, and else text."""
    if kinds == kernels.WHOLE:
        return narrowed(values)
    if not kinds & (kernels.WORD | kernels.LONG):
        return values
    words = [data[start:stop] for start, stop in spans.tolist()]
    if kinds | kernels.WHOLE == kernels.LONG | kernels.WHOLE:
        with suppress(OverflowError):
            return np.array(list(map(int, words)), np.int64)
    return np.array([_unquoted(word.decode("utf-8", "surrogateescape")) for word in words], object)


def _unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] == '"':
        word = word[1:-1].replace('""', '"')
    return without_guard(word)


def without_guard(word: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return _GUARDED_FORMULA.sub("", word) if word[:1] == "'" else word
