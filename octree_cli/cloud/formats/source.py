"""What the readers share: a file's bytes, the part to read, and points from columns."""

import io
import mmap
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Points, named_fields
from octree_cli.runtime import memory, parallel, progress
from octree_cli.runtime.arrays import coordinate_dtype
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import require_indexable

Bytes = bytes | mmap.mmap

_CACHED_ROWS = 1 << 15
_NOT_PADDING = re.compile(rb"[^\0\r\n ]")


class Part(NamedTuple):
    """Which of a file's equal parts to read, and how many rows at a time.

    Where a format can only be read from its start, part 0 is all of it and the others are empty.
    """

    number: int = 0
    parts: int = 1
    chunk_rows: int = sys.maxsize

    def rows(self, total: int) -> range:
        return range(*(total * number // self.parts for number in (self.number, self.number + 1)))

    def chunks(self, total: int) -> Iterator[slice]:
        """The chunks of this part, in a file of `total` rows. There is always one."""
        rows = self.rows(total) if self.chunk_rows else range(0)
        count = max(1, -(-len(rows) // max(self.chunk_rows, 1)))
        for start, stop in pairwise(len(rows) * index // count for index in range(count + 1)):
            progress.begin_part(start, stop, len(rows))
            yield slice(rows.start + start, rows.start + stop)


# Whole LAZ chunks of the usual size, and several of them for each thread.
BATCH = 50_000 * max(8, 4 * parallel.THREADS)

WHOLE, STREAMED = Part(), Part(chunk_rows=BATCH)
HEAD = Part(chunk_rows=0)  # only the names and types of the first chunk matter


@dataclass(frozen=True)
class Source:
    data: Bytes
    path: Path | None  # None for a pipe
    suffix: str
    columns: str | None
    with_fields: bool  # whether more than the coordinates is wanted
    part: Part
    memo: dict[str, Any]  # what the reader has learnt about the file in earlier passes

    def stream(self) -> BinaryIO:
        return self.path.open("rb") if self.path else io.BytesIO(self.data)


def unload(data: Bytes) -> None:
    """Drop a mapped file's pages, which would count as this process's memory."""
    if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.madvise(mmap.MADV_DONTNEED)


def count_mismatch(declared: int, held: int) -> DataError:
    cause = "cut short" if held < declared else "wrong count"
    return DataError(f"{cause}: the header declares {declared:,} points, the file holds {held:,}")


def refuse_second_file(data: Bytes, start: int, signature: bytes) -> None:
    """Files that were joined end to end would read as the first alone."""
    if found := re.compile(signature, re.S).search(data, start):
        raise DataError(
            f"there is a second header at byte {found.start():,}, as if two were joined end to end",
            "give the files one by one",
        )


def refuse_further_records(data: Bytes, start: int, count: int, size: int) -> None:
    """Bytes after the last record are ignored, unless they are whole records and not padding."""
    held, odd_bytes = divmod(len(data) - start, size)
    if not odd_bytes and _NOT_PADDING.search(data, start + count * size):
        raise count_mismatch(count, held)


def allocate(count: int, dtype: DTypeLike) -> Points:
    require_indexable(count)
    memory.require(3 * count * np.dtype(dtype).itemsize, f"reading {count:,} points")
    return np.empty((count, 3), dtype)


def axis_positions(names: Sequence[str], what: str) -> list[int]:
    """Where x, y and z are among the names in a header, in either case."""
    for spelling in (list(names), [name.lower() for name in names]):
        if all(spelling.count(axis) == 1 for axis in "xyz"):
            return [spelling.index(axis) for axis in "xyz"]
    raise DataError(f"x, y and z must each be once among the {what}: {' '.join(names) or 'none'}")


def interleave(columns: Sequence[NDArray[Any]]) -> Points:
    """Points from x, y and z columns of any number type, byte order and stride."""
    if any(column.dtype.kind not in "fiu" or column.ndim != 1 for column in columns):
        raise DataError("x, y and z must be single numbers")
    dtype = np.result_type(*(coordinate_dtype(column.dtype) for column in columns))
    points = allocate(len(columns[0]), dtype)

    def copy(block: slice) -> None:
        with np.errstate(invalid="ignore"):  # widening a signalling NaN
            for axis, column in enumerate(columns):
                points[block, axis] = column[block]

    parallel.each_with_progress(copy, parallel.blocks(len(points)))
    return points


def packed_columns(
    data: Any, start: int, count: int, dtypes: Sequence[np.dtype[Any]]
) -> list[NDArray[Any]]:
    """Views of the fields of `count` records that follow each other from `start`."""
    record = np.dtype([(str(index), dtype) for index, dtype in enumerate(dtypes)])
    held = (len(data) - start) // record.itemsize
    if held < count:
        raise count_mismatch(count, held)
    records = np.ndarray(count, record, data, start)
    return [records[str(index)] for index in range(len(dtypes))]


def clouds_of_columns(
    source: Source, names: Sequence[str], columns: Sequence[NDArray[Any]], what: str
) -> Iterator[Cloud]:
    """The chunks of a file's named columns. `what` is the format's word for them, for errors."""
    axes = axis_positions(names, what)
    others = [index for index in range(len(names)) if index not in axes and source.with_fields]
    for chunk in source.part.chunks(len(columns[0])):
        points = interleave([columns[axis][chunk] for axis in axes])
        fields = _copies([columns[index][chunk] for index in others])
        yield Cloud(points, named_fields(zip([names[i] for i in others], fields, strict=True)))


def _copies(columns: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """In the machine's byte order, and independent of the mapped file."""
    memory.require(sum(column.nbytes for column in columns), "reading the points' fields")
    copies = [np.empty(column.shape, column.dtype.newbyteorder("=")) for column in columns]

    def copy(block: slice) -> None:
        for target, column in zip(copies, columns, strict=True):
            target[block] = column[block]

    parallel.each(copy, parallel.blocks(len(columns[0]) if columns else 0, _CACHED_ROWS))
    return copies
