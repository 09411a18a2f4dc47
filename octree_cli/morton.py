"""The cube, its cells and their Morton keys.

A key is the bits `x1 y1 z1 ... xD yD zD` of a cell at full depth D, x highest.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.errors import DataError
from octree_cli.limits import MAX_DEPTH, MAX_DEPTH_OF_SHORT_KEYS

# Row i is the (x, y, z) half of its parent that child i takes.
OCTANTS = np.indices((2, 2, 2)).reshape(3, 8).T


def key_dtype(depth: int) -> type[np.uint32 | np.uint64]:
    return np.uint32 if depth <= MAX_DEPTH_OF_SHORT_KEYS else np.uint64


class Cube(NamedTuple):
    origin: tuple[float, ...]
    size: float

    @classmethod
    def around(cls, low: list[float], high: list[float], cell_size: float | None = None) -> Self:
        """The smallest cube at `low` that reaches `high`, in 2**depth cells of any `cell_size`."""
        size = extent = max(top - bottom for bottom, top in zip(low, high, strict=True))
        if cell_size is not None:
            size = 2 * cell_size
            while size < extent:
                size *= 2
            if size / cell_size > 2**MAX_DEPTH:
                raise DataError(
                    f"cells of {cell_size:g} need a depth over {MAX_DEPTH} in a cloud {extent:g} "
                    f"across; the smallest cell size is {extent / 2**MAX_DEPTH!r}"
                )
        if math.isinf(size):
            raise DataError("the cube's size is too large for float64")
        # Adding zero turns -0.0 into 0.0, so the origin does not depend on the order of points.
        return cls(tuple(value + 0.0 for value in low), size or 1.0)

    def cell_size(self, level: int) -> float:
        return math.ldexp(self.size, -level)

    def contains(self, positions: NDArray[np.floating]) -> NDArray[np.bool_]:
        offsets = positions - np.array(self.origin)
        return np.asarray(((offsets >= 0) & (offsets <= self.size)).all(axis=-1))

    def cells(self, positions: NDArray[np.floating], depth: int) -> NDArray[np.int64]:
        """The cell rule, in float64. Each engine's key kernel does these same operations."""
        scaled = (positions - np.array(self.origin)) / self.size * 2**depth
        return np.asarray(np.minimum(np.floor(scaled), 2**depth - 1), dtype=np.int64)


def encode(cells: NDArray[np.int64], depth: int) -> NDArray[np.int64]:
    """Keys of (n, 3) cells, for lookups; builds use the engines' kernels."""
    keys = np.zeros(len(cells), np.int64)
    for bit in range(depth):
        for axis in range(3):
            keys |= (cells[:, axis] >> bit & 1) << (3 * bit + 2 - axis)
    return keys


def decode(keys: NDArray[np.integer], depth: int) -> NDArray[np.int64]:
    """The (n, 3) cells of keys."""
    wide = keys.astype(np.int64)
    cells = np.zeros((len(keys), 3), np.int64)
    for bit in range(depth):
        cells |= OCTANTS[wide >> 3 * bit & 7] << bit
    return cells
