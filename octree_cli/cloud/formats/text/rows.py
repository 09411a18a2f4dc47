"""Rows of text to points, in parallel. Lines that are not points go to the caller."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import Points
from octree_cli.cloud.formats.source import Bytes, allocate, unload
from octree_cli.cloud.formats.text import kernels
from octree_cli.cloud.formats.text.dialect import Dialect, is_number
from octree_cli.runtime import parallel
from octree_cli.runtime.errors import DataError

CHUNK = 1 << 20
_LINE_END, _LONE_CR = re.compile(rb"\r*\n|\r"), re.compile(rb"\r(?=[^\r\n])")
_UNLIMITED = 1 << 62
_SHORTEST_ROW = len("0 0 0\n")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    axes: Sequence[int]  # the columns of x, y and z
    width: int  # the fields in a row; 0 for any number
    most_fields: int = _UNLIMITED  # even where words follow the coordinates
    lists: Sequence[int] = ()  # columns that hold a length and then that many values

    def roles(self) -> NDArray[np.uint8]:
        roles = np.full(max([*self.axes, *self.lists]) + 1, kernels.IGNORED, np.uint8)
        roles[list(self.axes)] = range(3)
        roles[list(self.lists)] = kernels.LIST_LENGTH
        return roles

    def fault(self, line: str) -> str:
        """Why a line is not a point."""
        fields = self.dialect.split(line)
        if self.lists:
            return "its values do not match the header's lists"
        if line.count('"') % 2:
            return "a quoted field holds a line break; remove it, or that column"
        for name, column in zip("xyz", self.axes, strict=True):
            if column >= len(fields):
                break
            value = fields[column]
            if not is_number(value):
                return f"{name} is {value[:40]!r}, not a number" if value else f"{name} is empty"
            if self.dialect.other_decimal_mark in value:
                mark = self.dialect.decimal_mark
                return f"{name} is {value!r}, but the decimal mark elsewhere is {mark!r}"
        expected = max(self.width, max(self.axes) + 1)
        if len(fields) > self.most_fields:
            expected = self.most_fields
        if len(fields) == expected:
            return f"{line[:60]!r} is not a row of numbers"
        return f"{len(fields)} value{'s' * (len(fields) != 1)}, where {expected} are expected"


class Text:
    """A file's bytes as lines."""

    def __init__(self, data: Bytes) -> None:
        # Lines are counted by their line feeds, so lone CRs become those. No position changes.
        self.data = _LONE_CR.sub(b"\n", data) if _LONE_CR.search(data, 0, 1 << 16) else data
        self.bytes = np.frombuffer(self.data, np.uint8)

    def line_end(self, at: int) -> int:
        """Where the line after the one at `at` starts."""
        found = _LINE_END.search(self.data, at)
        return found.end() if found else len(self.data)

    def line(self, start: int) -> str:
        return self.data[start : self.line_end(start)].decode("utf-8-sig", "replace").rstrip("\r\n")

    def chunks(self, start: int, stop: int) -> list[slice]:
        """Slices of whole lines, of about CHUNK bytes each."""
        chunks = []
        while start < stop:
            chunks.append(slice(start, min(stop, self.line_end(min(start + CHUNK, stop - 1)))))
            start = chunks[-1].stop
        return chunks

    def terminated(self, chunk: slice) -> NDArray[np.uint8]:
        """The chunk's bytes, with the final line feed that the kernels rely on."""
        lines = self.bytes[chunk]
        if lines[-1] == kernels.LF:
            return lines
        return np.frombuffer(lines.tobytes() + b"\n", np.uint8)

    def line_ends_in(self, chunk: slice) -> int:
        return int(np.count_nonzero(self.bytes[chunk] == kernels.LF))

    def after_lines(self, start: int, count: int) -> int:
        """The position `count` lines after `start`, or the end of the text."""
        if count > len(self.data) - start:
            return len(self.data)
        while count and start < len(self.data):
            chunk = slice(start, min(start + CHUNK, len(self.data)))
            if (found := self.line_ends_in(chunk)) >= count:
                ends = np.flatnonzero(self.bytes[chunk] == kernels.LF)
                return start + int(ends[count - 1]) + 1
            start, count = chunk.stop, count - found
        return start

    def error(self, start: int, cause: str) -> DataError:
        """An error that gives the number of the line at `start`."""
        number = 1
        for chunk in parallel.blocks(start, CHUNK):
            number += self.line_ends_in(chunk)
            unload(self.data)
        return DataError(f"line {number}: {cause}")


class Parsed(NamedTuple):
    points: Points
    starts: NDArray[np.int64]  # of each point's row, if that was asked for
    notes: list[tuple[int, int]]  # see `parse`


def parse(
    text: Text,
    start: int,
    stop: int,
    layout: Layout,
    judge: Callable[[int], bool],
    with_starts: bool,
) -> Parsed:
    """The points in a stretch of whole lines.

    `judge` gets the start of each other line that is not blank, and raises if it is a fault. For
    each that it answers with True, the notes list its start and the points before it.
    """
    chunks = text.chunks(start, stop)
    marks, roles = layout.dialect.marks, layout.roles()

    def most_rows(chunk: slice) -> int:
        lines: int = text.line_ends_in(chunk) + (chunk.stop == stop)
        return min(lines, len(text.bytes[chunk]) // _SHORTEST_ROW + 1)

    firsts = [0, *accumulate(parallel.each(most_rows, chunks))]
    points = allocate(firsts[-1], np.float64)
    starts = np.zeros(len(points) * with_starts, np.int64)

    def parse_chunk(index: int) -> tuple[int, list[tuple[int, int]]]:
        chunk, own = chunks[index], slice(firsts[index], firsts[index + 1])
        lines = text.terminated(chunk)
        scratch = np.empty(kernels.SCRATCH_SIZE, np.uint8)
        at, count, noted = 0, 0, []
        while at < chunk.stop - chunk.start:
            room = points[own][count:], starts[own][count:]
            made, at = kernels.parse_rows(
                lines, at, *marks, roles, layout.width, layout.most_fields, *room, scratch
            )
            count += made
            if at < len(lines):
                if judge(chunk.start + at):
                    noted.append((chunk.start + at, count))
                at = text.line_end(chunk.start + at) - chunk.start
        starts[own] += chunk.start
        return count, noted

    total, notes = 0, list[tuple[int, int]]()
    results = parallel.each_with_progress(parse_chunk, range(len(chunks)))
    for first, (count, noted) in zip(firsts, results, strict=False):
        if total < first:  # close the gap left by lines that were not points
            for array in (points, starts):
                array[total : total + count] = array[first : first + count]
        notes += [(line, total + before) for line, before in noted]
        total += count
    return Parsed(points[:total], starts[:total], notes)
