"""Tables of points as text: .xyz, .csv, .pts and their like."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from octree_cli.formats.scan import Fields, Scan, named_fields
from octree_cli.formats.source import Source
from octree_cli.formats.text.dialect import COMMENT, is_number
from octree_cli.formats.text.fields import other_columns, without_guard
from octree_cli.formats.text.grouping import without_grouping
from octree_cli.formats.text.rows import Text, parse
from octree_cli.formats.text.sniff import COUNT_LINE, Table, is_empty, sniff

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


def read(source: Source) -> Iterator[Scan]:
    if source.share.part:
        return
    data = source.data
    if not (encoding := json.detect_encoding(data[:4])).startswith("utf-8"):
        data = str(data, encoding, "replace").encode()
    text = Text(data := without_grouping(data))
    table = sniff(text, source.columns)
    repeated = set(table.heading.values())  # as in files that were joined

    def judge(start: int) -> bool:
        line = text.line(start)
        if table.count_line is not None and COUNT_LINE.fullmatch(line):
            return True
        if COMMENT.match(line):
            _refuse_if_labelled_row(text, start, table)
        elif not (is_empty(line) or line in repeated):
            raise text.error(start, table.layout.fault(line))
        return False

    for start, line in table.heading.items():
        if COMMENT.match(line):
            _refuse_if_labelled_row(text, start, table)
    start, held, count_lines = table.start, 0, []
    while start < len(data):
        stop = text.after_lines(start, source.share.chunk_rows)
        points, starts, noted = parse(text, start, stop, table.layout, judge, source.with_fields)
        count_lines += [(line, held + before) for line, before in noted]
        start, held = stop, held + len(points)
        others = dict(other_columns(text, starts, table.layout))
        yield Scan(points, _named(others, table, source.suffix))
    if table.count_line is not None:
        _check_counts(text, [(table.count_line, 0), *count_lines, (len(data), held)])
    _check_last_row(text, table)
    _refuse_totals(text, table)


def _named(others: dict[int, Any], table: Table, suffix: str) -> Fields:
    names = table.names or _usual_names(suffix, table, others)
    named = {number: without_guard(name) for number, name in enumerate(names) if name}
    return named_fields((named.get(n, f"column_{n + 1}"), others[n]) for n in others)


def _usual_names(suffix: str, table: Table, others: dict[int, Any]) -> list[str]:
    if list(table.layout.axes) != [0, 1, 2]:
        return []
    suffix = suffix if table.count_line is None else ".pts"
    # Three bytes are a colour, unless one stays as small as a class or a return number.
    is_colour = all(v.dtype == np.uint8 and v.max() > _LARGEST_CODE for v in others.values())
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
    """Where rows may be ragged, a last one that is short and has no line end was still cut."""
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
    """A spreadsheet's row of totals has numbers in every column, like a point."""
    start = text.line_end(max(table.start, len(text.data) - 1024))
    while start < len(text.data):
        line = text.line(start)
        fields = [] if COMMENT.match(line) else table.layout.dialect.split(line)
        if label := next(filter(_TOTAL.fullmatch, fields[: min(table.layout.axes)]), None):
            raise text.error(
                start, f"the row {label!r} looks like a summary, not a point; delete it"
            )
        start = text.line_end(start)
