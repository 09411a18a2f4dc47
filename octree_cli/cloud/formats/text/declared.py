"""Text whose header declares its rows and columns: ascii PLY and PCD."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import named_fields
from octree_cli.cloud.formats.source import (
    Part,
    Source,
    axis_positions,
    count_mismatch,
    refuse_second_file,
)
from octree_cli.cloud.formats.text.dialect import COMMENT, Dialect, is_number
from octree_cli.cloud.formats.text.fields import with_other_columns
from octree_cli.cloud.formats.text.rows import CHUNK, Layout, Parsed, Text, parse

_BLANK_LINE = re.compile(rb"(?:\A|\n)[ \t\r]*(?=\n)")


def read_declared(
    source: Source,
    start: int,
    count: int,
    columns: Sequence[tuple[str, np.dtype[Any] | None]],
    what: str,
    signature: bytes,
    lists: Sequence[int] = (),
    rows_before: int = 0,
    is_last: bool = True,
) -> Iterator[Cloud]:
    """The chunks of `count` rows, which follow `rows_before` other rows from byte `start` on.

    With `is_last`, a further row is an error. `what` is the format's word for its `columns`, and
    `signature` the pattern of its header.
    """
    if source.part.number:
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

    def parse_rows(chunk_rows: int) -> Iterator[Parsed]:
        position, held = start, 0
        for chunk in Part(chunk_rows=chunk_rows).chunks(min(count, len(data))):
            # Blank lines leave a stretch short of rows; each further one asks for those missing.
            stretches: list[Parsed] = []
            while not stretches or (held < chunk.stop and position < len(data)):
                stop = text.after_lines(position, chunk.stop - held)
                stretches.append(parse(text, position, stop, layout, judge, source.with_fields))
                held += len(stretches[-1].points)
                position = _next_word(text, stop)
            yield _joined(stretches)
        refuse_second_file(data, position, signature)
        if is_last and position < len(data):
            fields = dialect.split(text.line(position))
            if len(fields) == width and all(map(is_number, fields)):
                held += sum(bool(line.strip()) for line in data[position:].splitlines())
        if held != count:
            raise count_mismatch(count, held)

    types = {number: dtype for number, (_, dtype) in enumerate(columns)}
    others = [number for number in types if number not in (*axes, *lists) and source.with_fields]
    for points, found, _ in with_other_columns(source, text, layout, parse_rows, types):
        if not count:
            found = {number: np.empty(0, types[number]) for number in others}
        yield Cloud(points, named_fields((columns[n][0], found[n]) for n in found if n < width))


def _joined(stretches: list[Parsed]) -> Parsed:
    if len(stretches) == 1:
        return stretches[0]
    points = np.concatenate([parsed.points for parsed in stretches])
    return Parsed(points, np.concatenate([parsed.starts for parsed in stretches]), [])


def _skip_rows(text: Text, start: int, count: int) -> int:
    """The position after `count` lines that are not blank."""
    while count and start < len(text.data):
        stop = text.after_lines(start, count)
        count = len(_BLANK_LINE.findall(text.data[start:stop]))
        start = stop
    return start


def _next_word(text: Text, start: int) -> int:
    found = re.compile(rb"\S").search(text.data, start)
    return found.start() if found else len(text.data)
