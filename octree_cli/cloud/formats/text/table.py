"""Tables of points as text: .xyz, .csv, .pts and their like."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Fields, named_fields
from octree_cli.cloud.formats.source import Source
from octree_cli.cloud.formats.text.dialect import COMMENT, is_number
from octree_cli.cloud.formats.text.fields import (
    Chunk,
    ColumnType,
    with_other_columns,
    without_guard,
)
from octree_cli.cloud.formats.text.grouping import without_grouping
from octree_cli.cloud.formats.text.rows import Parsed, Text, parse
from octree_cli.cloud.formats.text.sniff import (
    COUNT_LINE,
    Table,
    header_without_rows,
    is_empty,
    sniff,
)
from octree_cli.runtime import progress

_TOTAL = re.compile(r"(?i)(?:grand |sub)?totals?:?|sum:?|mean:?|average:?")
_LARGEST_CODE = 31
# What follows x, y and z in formats that have no header, by extension and number of columns.
_USUAL_COLUMNS = {
    (".pts", 4): "intensity",
    (".pts", 6): "red green blue",
    (".pts", 7): "intensity red green blue",
    (".xyzn", 6): "nx ny nz",
    (".xyzrgb", 6): "red green blue",
}


def read(source: Source) -> Iterator[Cloud]:
    if source.part.number:
        return
    data = source.data
    if not (encoding := json.detect_encoding(data[:4])).startswith("utf-8"):
        data = str(data, encoding, "replace").encode()
    text = Text(without_grouping(data))
    if (names := header_without_rows(text)) is not None:
        yield Cloud(np.empty((0, 3)), named_fields((name, np.empty(0, np.uint8)) for name in names))
        return
    table = sniff(text, source.columns)
    for start, line in table.heading.items():
        if COMMENT.match(line):
            _refuse_if_labelled_row(text, start, table)
    parse_table = partial(_parse_table, text, table, source.with_fields)
    for chunk in with_other_columns(source, text, table.layout, parse_table, {}):
        yield Cloud(chunk.points, _named(chunk, table, source.suffix))


def _parse_table(text: Text, table: Table, with_fields: bool, chunk_rows: int) -> Iterator[Parsed]:
    repeated = set(table.heading.values())  # as in files that were joined

    def is_count_line(start: int) -> bool:
        """Whether a line that is no point is a count. Raises if it cannot be skipped either."""
        line = text.line(start)
        if table.count_line is not None and COUNT_LINE.fullmatch(line):
            return True
        if COMMENT.match(line):
            _refuse_if_labelled_row(text, start, table)
        elif not (is_empty(line) or line in repeated):
            raise text.error(start, table.layout.fault(line))
        return False

    start, held, count_lines = table.start, 0, []
    while start < len(text.data):
        stop = text.after_lines(start, chunk_rows)
        progress.begin_part(start, stop, len(text.data))
        parsed = parse(text, start, stop, table.layout, is_count_line, with_fields)
        count_lines += [(line, held + before) for line, before in parsed.notes]
        start, held = stop, held + len(parsed.points)
        yield parsed
    if table.count_line is not None:
        _check_counts(text, [(table.count_line, 0), *count_lines, (len(text.data), held)])
    _check_last_row(text, table)
    _refuse_totals(text, table)


def _named(chunk: Chunk, table: Table, suffix: str) -> Fields:
    names = table.names or _usual_names(suffix, table, chunk.types)
    named = {number: without_guard(name) for number, name in enumerate(names) if name}
    return named_fields((named.get(n, f"column_{n + 1}"), chunk.columns[n]) for n in chunk.columns)


def _usual_names(suffix: str, table: Table, others: dict[int, ColumnType]) -> list[str]:
    """The column names that a format without a header implies."""
    if list(table.layout.axes) != [0, 1, 2]:
        return []
    suffix = suffix if table.count_line is None else ".pts"
    # Three bytes are a colour, unless one stays as small as a class or a return number.
    is_colour = all(t.dtype == np.uint8 and t.values.high > _LARGEST_CODE for t in others.values())
    layout = ".xyzrgb" if is_colour and suffix not in (".pts", ".xyzn") else suffix
    return f"x y z {_USUAL_COLUMNS.get((layout, max(others, default=0) + 1), '')}".split()


def _refuse_if_labelled_row(text: Text, start: int, table: Table) -> None:
    dialect, axes = table.layout.dialect, table.layout.axes
    fields = dialect.split(text.line(start))
    is_row = len(fields) == len(dialect.split(text.line(table.start))) > max(axes)
    if is_row and all(is_number(fields[axis]) for axis in axes):
        raise text.error(start, "this may be a comment or a point; delete it, or quote its label")


def _check_counts(text: Text, count_lines: list[tuple[int, int]]) -> None:
    for (start, before), (_, after) in pairwise(count_lines):
        declared = int(COUNT_LINE.findall(text.line(start))[0])
        if declared != after - before:
            raise text.error(start, f"declares {declared:,} points, but {after - before:,} follow")


def _check_last_row(text: Text, table: Table) -> None:
    """Refuse a short last row with no line end: the file is cut, even if rows may be ragged."""
    last = text.data.rfind(b"\n") + 1
    if not table.start < last < len(text.data):
        return
    previous = text.data.rfind(b"\n", 0, last - 1) + 1
    found, expected = (len(table.layout.dialect.split(text.line(at))) for at in (last, previous))
    if 3 <= found < expected and not any(COMMENT.match(text.line(at)) for at in (last, previous)):
        raise text.error(
            last, f"cut short: {found} values and no line end, after a row of {expected}"
        )


def _refuse_totals(text: Text, table: Table) -> None:
    """Refuse a spreadsheet's row of totals, which would pass for a point."""
    start = text.line_end(max(table.start, len(text.data) - 1024))
    while start < len(text.data):
        line = text.line(start)
        fields = [] if COMMENT.match(line) else table.layout.dialect.split(line)
        if label := next(filter(_TOTAL.fullmatch, fields[: min(table.layout.axes)]), None):
            raise text.error(
                start, f"the row {label!r} looks like a summary, not a point; delete it"
            )
        start = text.line_end(start)
