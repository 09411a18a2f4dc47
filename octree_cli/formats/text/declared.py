"""Text whose header declares its rows and columns: ascii PLY and PCD."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.formats.scan import Scan, holds, named_fields
from octree_cli.formats.source import Source, axis_positions, count_mismatch
from octree_cli.formats.text.dialect import COMMENT, Dialect, is_number
from octree_cli.formats.text.fields import other_columns
from octree_cli.formats.text.rows import CHUNK, Layout, Parsed, Text, parse

_BLANK_LINE = re.compile(rb"(?:\A|\n)[ \t\r]*(?=\n)")


def read_declared(
    source: Source,
    start: int,
    count: int,
    columns: Sequence[tuple[str, np.dtype[Any]]],
    what: str,
    lists: Sequence[int] = (),
    rows_before: int = 0,
    is_last: bool = True,
) -> Iterator[Scan]:
    """`count` rows, `rows_before` rows after `start`. With `is_last`, one more is an error.

    `what` is what the format calls its `columns`, which have a name and a type each.
    """
    if source.share.part:
        return
    data, text, width = source.data, Text(source.data), len(columns)
    axes = axis_positions([name for name, _ in columns], what)
    start = _skip_rows(text, start, rows_before)
    sample = data[start : start + CHUNK].decode("utf-8-sig", "replace")
    dialect = Dialect().with_decimal_mark_of(word[0] for word in re.finditer(r"\S+", sample))
    layout = Layout(dialect, axes, width, lists=lists)

    def judge(line: int) -> bool:
        if not COMMENT.match(text.line(line)):
            raise text.error(line, layout.fault(text.line(line)))
        return False

    def scan_of(stretches: list[Parsed]) -> Scan:
        points, starts, _ = stretches[0]
        if len(stretches) > 1:
            points, starts = (np.concatenate([parsed[i] for parsed in stretches]) for i in (0, 1))
        others = (
            (columns[number][0], _as_declared(values, columns[number][1]))
            for number, values in other_columns(text, starts, layout)
            if number < width
        )
        return Scan(points, named_fields(others))

    held = 0
    for chunk in source.share._replace(parts=1).chunks(min(count, len(data))):
        # Blank lines leave a stretch short of rows; each further one asks for those missing.
        stretches: list[Parsed] = []
        while not stretches or (held < chunk.stop and start < len(data)):
            stop = text.after_lines(start, chunk.stop - held)
            stretches.append(parse(text, start, stop, layout, judge, source.with_fields))
            held += len(stretches[-1].points)
            start = _next_word(text, stop)
        yield scan_of(stretches)
    if is_last and start < len(data):
        fields = dialect.split(text.line(start))
        if len(fields) == width and all(map(is_number, fields)):
            held += sum(bool(line.strip()) for line in data[start:].splitlines())
    if held != count:
        raise count_mismatch(count, held)


def _as_declared(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Text may have more digits than its declared type, and then keeps them."""
    return values.astype(dtype) if holds(dtype, values) else values


def _skip_rows(text: Text, start: int, count: int) -> int:
    """Where `count` lines that are not blank end."""
    while count and start < len(text.data):
        stop = text.after_lines(start, count)
        count = len(_BLANK_LINE.findall(text.data[start:stop]))
        start = stop
    return start


def _next_word(text: Text, start: int) -> int:
    found = re.compile(rb"\S").search(text.data, start)
    return found.start() if found else len(text.data)
