"""The cube, its cells and their Morton keys.

A key is the bits `x1 y1 z1 ... xD yD zD` of a cell at full depth D, x highest.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import MAX_DEPTH, MAX_DEPTH_OF_SHORT_KEYS
from octree_cli.space.rounding import LEAST_SLACK, MOST_CELL_SLACK, rounding_of

# Row i is the (x, y, z) half of its parent that child i takes.
OCTANTS = np.indices((2, 2, 2)).reshape(3, 8).T

# The shifts and masks that move bit i of a cell to bit 3i.
SPREADING = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


def key_dtype(depth: int) -> type[np.uint32 | np.uint64]:
    return np.uint32 if depth <= MAX_DEPTH_OF_SHORT_KEYS else np.uint64


class Cube(NamedTuple):
    origin: tuple[float, ...]
    size: float

    @classmethod
    def around(cls, low: list[float], high: list[float]) -> Self:
        """The smallest cube from `low` to `high`."""
        x, y, z = low
        size = max(high[0] - x, high[1] - y, high[2] - z)
        if size == math.inf:
            raise DataError("the cube's size is too large for float64")
        # Adding zero turns -0.0 into 0.0, so the origin does not depend on the order of points.
        return cls((x + 0.0, y + 0.0, z + 0.0), size or 1.0)

    @classmethod
    def of_cells(
        cls, low: list[float], high: list[float], cell_size: float, dtype: DTypeLike
    ) -> Self:
        """The smallest cube of 2, 4, 8… cells that start at multiples of `cell_size`.

        Its faces lie lower by the coordinates' rounding, so that the cell rule puts every point
        that is on a face into the upper cell. No point lies on the far face.
        """
        extent, size = cls.around(low, high).size * (low != high), 2 * cell_size
        with np.errstate(over="ignore", invalid="ignore"):
            # The cell rule's own arithmetic rounds too.
            slack = (rounding_of(dtype) + rounding_of(np.float64)) * np.abs([low, high]).max(axis=0)
            slack = np.minimum(slack + LEAST_SLACK * cell_size, MOST_CELL_SLACK * cell_size)
            origin = np.fmin(np.floor((low + slack) / cell_size) * cell_size - slack, low)
            origin = np.where(np.isfinite(origin), origin, low) + 0.0
            span = float((high - origin).max())
        while size <= span < math.inf:
            size *= 2
        if math.isinf(max(size, span)):
            raise DataError("the cube's size is too large for float64")
        if size / cell_size > 2**MAX_DEPTH:
            raise DataError(
                f"cells of {cell_size:g} need a depth over {MAX_DEPTH} in a cloud {extent:g} "
                f"across; the smallest cell size is {1.01 * extent / 2**MAX_DEPTH:.3g}"
            )
        return cls(tuple(origin.tolist()), size)

    def cell_size(self, level: int) -> float:
        return math.ldexp(self.size, -level)

    def level_of(self, cell_size: float) -> int:
        return round(math.log2(self.size / cell_size))

    def contains(self, positions: Array) -> Array:
        offsets = self._offsets(positions)
        inside = (offsets >= 0) & (offsets <= self.size)
        return inside[..., 0] & inside[..., 1] & inside[..., 2]

    def cells(self, positions: Array, depth: int) -> Array:
        """The positions' cells by the cell rule, in float64. The key kernels do the same.

        A position outside the cube gets the nearest cell.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = self._offsets(positions) / self.size * 2**depth
            return scaled.clip(0, 2**depth - 1).astype(np.int64)

    def _offsets(self, positions: Array) -> Array:
        with np.errstate(over="ignore"):
            return positions - np.array(self.origin)


def encode(cells: Array) -> Array:
    """Keys of (n, 3) cells, for lookups; builds use the engines' kernels."""
    for shift, mask in SPREADING:
        cells = (cells | cells << shift) & mask
    return cells[:, 0] << 2 | cells[:, 1] << 1 | cells[:, 2]


def decode(keys: Array) -> Array:
    """The (n, 3) cells of keys, as int64, on the keys' device."""
    wide = keys.astype(np.int64)
    cells = namespace(keys).stack([wide >> 2, wide >> 1, wide], axis=1)
    for shift, mask in reversed(SPREADING):
        cells &= mask
        cells |= cells >> shift
    return cells & (1 << MAX_DEPTH) - 1
