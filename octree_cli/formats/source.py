"""What every reader starts from and ends with: a file's bytes, and an array of points."""

import io
import mmap
import os
import re
import stat
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli import memory, parallel
from octree_cli.arrays import coordinate_dtype
from octree_cli.errors import DataError, StrPath
from octree_cli.limits import require_indexable

Points = NDArray[np.floating[Any]]
Bytes = bytes | mmap.mmap

_NOT_PADDING = re.compile(rb"[^\0\r\n ]")


class Share(NamedTuple):
    """Which of a file's even parts to read, and how many rows at a time.

    Where a format can only be read from its start, part 0 is all of it and the others are empty.
    """

    part: int = 0
    parts: int = 1
    chunk_rows: int = sys.maxsize

    def chunks(self, rows: int) -> list[slice]:
        """The chunks of this part, in a file of so many rows. There is always one."""
        start, stop = (rows * part // self.parts for part in (self.part, self.part + 1))
        count = max(1, -((start - stop) // self.chunk_rows))
        ends = (start + (stop - start) * index // count for index in range(count + 1))
        return [slice(*pair) for pair in pairwise(ends)]


WHOLE = Share()


@dataclass(frozen=True)
class Source:
    data: Bytes
    path: Path | None  # None for a pipe
    suffix: str
    columns: str | None
    with_fields: bool  # whether more than the coordinates is wanted
    share: Share

    @classmethod
    def open(cls, path: StrPath, columns: str | None, with_fields: bool, share: Share) -> Self:
        wanted = columns, with_fields, share
        if path == "-":
            return cls(sys.stdin.buffer.read(), None, "", *wanted)
        path = Path(path)
        if path.is_dir():
            raise DataError(
                "this is a folder, not a cloud; name the files in it, or if it is a sharded tree, "
                "take out a part with `octree crop`"
            )
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if not (stat.S_ISREG(status.st_mode) and status.st_size):
                return cls(file.read(), None, path.suffix.lower(), *wanted)
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return cls(data, path, path.suffix.lower(), *wanted)

    def stream(self) -> BinaryIO:
        return self.path.open("rb") if self.path else io.BytesIO(self.data)


def unload(data: Bytes) -> None:
    """The pages of a mapped file count against a worker's memory limit until they are let go."""
    if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.madvise(mmap.MADV_DONTNEED)


def count_mismatch(declared: int, held: int) -> DataError:
    cause = "cut short" if held < declared else "wrong count"
    return DataError(f"{cause}: the header declares {declared:,} points, the file holds {held:,}")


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
