"""An array of a sharded tree, which opens only the shards that an index reaches."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli.runtime import memory


class ShardedArray:
    """A read-only array whose first index is a number, a slice or an array, as in NumPy."""

    def __init__(
        self,
        starts: NDArray[np.int64],
        segment: Callable[[int, int], NDArray[Any]],
        dtype: DTypeLike,
        columns: tuple[int, ...] = (),
    ) -> None:
        """`segment(level, shard)` gives the rows from `starts[level, shard]` to the next start."""
        self._starts, self._width, self._segment = starts.reshape(-1), starts.shape[1], segment
        self.dtype, self.shape = np.dtype(dtype), (int(self._starts[-1]), *columns)
        self.ndim, self.nbytes = len(self.shape), math.prod(self.shape) * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"<ShardedArray of {self.dtype}, shape {self.shape}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __eq__(self, other: object) -> Any:
        """Compares element by element, where Python's default would be a silent False."""
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    def __getitem__(self, index: Any) -> Any:
        first, *others = index if isinstance(index, tuple) else (index,)
        if isinstance(first, slice):
            rows = range(len(self))[first]
            found = self._stretch(rows) if rows.step == 1 else self.take(np.array(rows, np.int64))
            return found[:, *others]
        found = self.take(first)
        # The rows are indexed once more, so that NumPy broadcasts them against the other indices.
        shape = found.shape[: found.ndim - self.ndim + 1]
        places = np.arange(math.prod(shape)).reshape(shape)
        return found.reshape(-1, *self.shape[1:])[places, *others] if others else found[()]

    def take(self, rows: Any, axis: int = 0) -> NDArray[Any]:
        rows = np.asarray(rows)
        if rows.dtype == np.bool_ and rows.shape == self.shape[:1]:
            rows = np.flatnonzero(rows)
        if axis or (rows.size and rows.dtype.kind not in "iu"):
            raise IndexError("a sharded array takes whole numbers, along its first axis")
        flat = rows.reshape(-1).astype(np.int64)
        if len(flat) and not -len(self) <= flat.min() <= flat.max() < len(self):
            raise IndexError(f"an index is out of bounds for {len(self):,} rows")
        flat[flat < 0] += len(self)
        found = self._empty(len(flat))
        for number, places in groups(self._segments_of(flat)):
            found[places] = self._rows_of(number).take(flat[places] - self._starts[number], axis=0)
        return found.reshape((*rows.shape, *self.shape[1:]))

    def _stretch(self, rows: range) -> NDArray[Any]:
        found, at = self._empty(len(rows)), rows.start
        while at < rows.stop:
            number = int(self._segments_of(at))
            part = self._rows_of(number)[at - self._starts[number] :][: rows.stop - at]
            found[at - rows.start :][: len(part)] = part
            at += len(part)
        return found

    def _segments_of(self, rows: Any) -> Any:
        return self._starts.searchsorted(rows, side="right") - 1

    def _rows_of(self, segment: int) -> NDArray[Any]:
        return self._segment(*divmod(segment, self._width))

    def _empty(self, rows: int) -> NDArray[Any]:
        shape = rows, *self.shape[1:]
        memory.require(math.prod(shape) * self.dtype.itemsize, f"reading {rows:,} rows")
        return np.empty(shape, self.dtype)


def groups(labels: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each label, ascending, and the places that have it."""
    order = labels.argsort(kind="stable")
    edges = np.flatnonzero(np.diff(labels[order], prepend=-1, append=-1))
    for start, stop in pairwise(edges.tolist()):
        yield int(labels[order[start]]), order[start:stop]
