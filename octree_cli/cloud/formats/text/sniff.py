"""Works out a table's layout from its first lines."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from octree_cli.cloud.formats.text.columns import (
    chosen_axes,
    header_axes,
    header_names,
    named_axes,
    unnamed_axes,
)
from octree_cli.cloud.formats.text.dialect import COMMENT, Dialect, guess_dialect, is_number
from octree_cli.cloud.formats.text.rows import Layout, Text
from octree_cli.runtime.errors import DataError

_SAMPLE_LINES, _MOST_LINES_SEEN = 100, 20_000
_LONGEST_LINE = 1 << 16
_BLANK_LINES = re.compile(rb"[\r\n]+")
_OPENING_QUOTE = re.compile(r'(?:^|[,;|\s])"')
_UNIT = re.compile(
    r"(?i)|[\[(].*|[-=_]{2,}|°.*|(?:[kdcmuµn]?m|ft|in|rad|us)\b.*|.*(?:met[er]{2}|f[eo]{2}t|deg|inch).*"
)
COUNT_LINE = re.compile(r'[\s"]*([0-9]{1,18})[\s",;]*')


class Table(NamedTuple):
    layout: Layout
    start: int  # of the first row
    heading: dict[int, str]  # the lines above it, by their start
    count_line: int | None  # the start of the line that counts the first block of rows
    names: list[str]  # of the columns, where a header or the user gives them


def sniff(text: Text, columns: str | None) -> Table:
    lines = _first_lines(text)
    plain = {at: line for at, line in lines.items() if not COMMENT.match(line)}
    dialect = guess_dialect(list(plain.values()))
    typical = _typical_rows(text, plain, dialect)
    above = {at: line for at, line in lines.items() if at < min(typical)}
    if dialect.separator == "\t" and not columns and _tabs_only_align(above, typical):
        dialect = Dialect(" ")
        typical = _typical_rows(text, plain, dialect)
    model = next(iter(typical.values()))

    axes, header_at = None, -1
    for at in reversed(above):
        if axes := header_axes(above[at], dialect, model, is_needed=not columns):
            header_at = at
            break
    if columns:
        axes = chosen_axes(columns, axes)
    axes = axes or unnamed_axes(list(typical.values()), next(reversed(above.values()), ""), dialect)

    rows = {at: dialect.split(line) for at, line in plain.items() if at > header_at}

    def is_data(at: int) -> bool:
        """Whether a line is meant as a row. A faulty one must be reported, not skipped."""
        line = plain[at]
        values = [rows[at][axis] for axis in axes if axis < len(rows[at])]
        if at in typical or _resembles(rows[at], model, axes):
            return True
        if COUNT_LINE.fullmatch(line):
            return False
        if line.count('"') % 2 and _OPENING_QUOTE.search(line):  # titles close their quotes
            return True
        is_words = len(values) == 3 and not all(map(_UNIT.fullmatch, values))
        if header_at >= 0:  # only units come between a header and its rows
            return is_words or any(map(is_number, rows[at]))
        return is_words and len(set(values)) == 1  # such as null,null,null

    first = next(filter(is_data, rows))
    heading = {at: line for at, line in lines.items() if at < first}
    _refuse_lookalikes(text, heading, first, rows)
    counts = [at for at, line in heading.items() if COUNT_LINE.fullmatch(line)]

    values = (row[axis] for row in typical.values() for axis in axes if axis < len(row))
    dialect = dialect.with_decimal_mark_of([*values, _first_fraction(text, first, dialect)])
    # Free text after the coordinates makes rows ragged, and so may a PTS file's later blocks.
    is_ragged = counts or not all(map(is_number, model[max(axes) + 1 :]))
    layout = Layout(dialect, axes, 0 if is_ragged else len(model))
    if header_at >= 0 and dialect.separator != " " and not all(map(is_number, model[: max(axes)])):
        # An unquoted separator in a name would push the coordinates into other columns.
        layout = replace(layout, most_fields=max(len(model), len(dialect.split(lines[header_at]))))
    names = _names(lines.get(header_at), list(heading.values()), columns, dialect, model)
    return Table(layout, first, heading, counts[-1] if counts else None, names)


def header_without_rows(text: Text) -> list[str] | None:
    """The fields' names if the file is only a header row, as that of an empty cloud is."""
    if len(text.data) > _LONGEST_LINE or len(lines := _first_lines(text)) != 1:
        return None
    (line,) = lines.values()
    separator = next((mark for mark in ",;\t" if mark in line), " ")
    names = Dialect(separator).split(line.lstrip("#/ "))
    axes = named_axes(names)
    return None if None in axes else [n for i, n in enumerate(names) if n and i not in axes]


def _names(
    header: str | None, heading: list[str], columns: str | None, dialect: Dialect, model: list[str]
) -> list[str]:
    """The columns' names from the header or the user; empty if they do not fit the rows."""
    if header is None and columns and not columns.split(",")[0].strip().isdecimal():
        return [name.strip() for name in columns.split(",")]
    if header is None and columns and heading and not COMMENT.match(heading[-1]):
        header = heading[-1]  # one that does not name x, y and z
    names, lines_up = header_names(header or "", dialect, model)
    return names if lines_up else []


def is_empty(line: str) -> bool:
    """Whether a line holds no value.

    Spreadsheets save an empty row as its separators; DOS ended a file with Ctrl-Z.
    """
    return not line.strip(' \t\r,;|"\x1a')


def _first_lines(text: Text) -> dict[int, str]:
    """A sample of the first lines that are not empty, by their starts."""
    lines, start, with_numbers = dict[int, str](), 0, 0
    for _ in range(_MOST_LINES_SEEN):
        if blank := _BLANK_LINES.match(text.data, start):  # as for all but an OBJ's vertices
            start = blank.end()
        if start == len(text.data) or with_numbers == _SAMPLE_LINES:
            break
        if text.line_end(start) - start > _LONGEST_LINE:
            raise text.error(
                start, f"over {_LONGEST_LINE:,} bytes long; this is no table of points"
            )
        line = text.line(start)
        if not is_empty(line):
            lines[start] = line
            with_numbers += not COMMENT.match(line) and len(re.findall(r"\d+", line)) >= 3
        start = text.line_end(start)
    return lines


def _typical_rows(text: Text, lines: dict[int, str], dialect: Dialect) -> dict[int, list[str]]:
    """The rows with the commonest pattern of numbers and words. A title may hold numbers too."""
    rows = {at: dialect.split(line) for at, line in lines.items()}
    patterns = {at: tuple(map(is_number, row)) for at, row in rows.items()}
    tally = Counter(pattern for pattern in reversed(patterns.values()) if sum(pattern) >= 3)
    if not tally:
        if not lines:
            raise DataError("there are no points")
        if "\0" in "".join(lines.values()):
            raise DataError("the file is not text, and has no signature of a known format")
        last = max(lines)
        raise text.error(last, f"no points: no row up to {lines[last][:60]!r} holds three numbers")
    commonest = tally.most_common(1)[0][0]
    return {at: row for at, row in rows.items() if patterns[at] == commonest}


def _tabs_only_align(above: dict[int, str], rows: dict[int, list[str]]) -> bool:
    """Whether tabs are mere blanks: no header relies on them, and every field is a number."""
    width = len(next(iter(rows.values())))
    has_header = any(line.count("\t") + 1 == width for line in above.values())
    return not has_header and all(is_number(f) for row in rows.values() for f in row if f)


def _resembles(row: list[str], model: list[str], axes: list[int]) -> bool:
    """Whether a row is like the `model` row in two of its coordinates, and so is no title."""
    values = [row[axis] for axis in axes if axis < len(row)]
    if len(row) == len(model):
        return sum(bool(re.match(r"[-+\u2212]?[.,]?\d", value)) for value in values) >= 2
    is_title = is_number(model[0]) and not is_number(row[0])
    return sum(map(is_number, values)) >= 2 and not is_title


def _refuse_lookalikes(
    text: Text, heading: dict[int, str], first: int, rows: dict[int, list[str]]
) -> None:
    if any(re.match(r"(?i)\s*ncols\s+\d", line) for line in heading.values()):
        raise DataError("this is an Esri ASCII grid of heights, not a list of points")
    names = [field for field in rows[first] if field]
    later = [row for at, row in rows.items() if at > first]
    if (
        not heading
        and "," in text.line(first)
        and names == [str(number) for number in range(len(names))]
        and later
        and all(any("." in field for field in row) for row in later)
    ):
        raise text.error(
            first, "this may be a point or pandas' column numbers; name the columns, or write 0.0"
        )


def _first_fraction(text: Text, start: int, dialect: Dialect) -> str:
    """The first digits around a decimal mark, for files whose first rows are whole numbers."""
    found = re.compile(rb"\d[.,]\d").search(text.data, start, start + (1 << 20))
    return found[0].decode() if found and dialect.separator != "," else ""
