"""Cells of one size that start at its multiples and have no bounds, so that all tiles agree."""

import sys
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.runtime.arrays import Array, namespace
from octree_cli.space.bounds import Bounds
from octree_cli.space.rounding import LEAST_SLACK, MOST_CELL_SLACK, rounding_of

LAST_EXACT_CELL = 2.0**52  # from here on, a cell is finer than the coordinates in it
_KEY_BITS = 63


class Lattice(NamedTuple):
    cells_per_unit: float
    rounding: float

    @classmethod
    def of(cls, cell_size: float, dtype: DTypeLike) -> Self:
        return cls(min(1 / float(cell_size), sys.float_info.max), rounding_of(dtype))

    def cells(self, coordinates: Array) -> Array:
        """The cells of float64 coordinates, as floats. The key kernels do these same operations."""
        xp = namespace(coordinates)
        with np.errstate(over="ignore"):
            scaled = coordinates * self.cells_per_unit
        slack = xp.minimum(self.rounding * abs(scaled) + LEAST_SLACK, MOST_CELL_SLACK)
        return xp.floor(scaled + slack)

    def numbering(self, bounds: Bounds) -> CellNumbering | None:
        """The keys for the cells within the bounds, or None if they are too many for 63 bits."""
        ends = self.cells(np.array([bounds.low, bounds.high]))
        if abs(ends).max() >= LAST_EXACT_CELL:
            return None
        last_x, last_y, last_z = map(int, ends[1] - ends[0])
        stride, layer_bits = last_y + 2, last_z.bit_length()
        bits = max(1, (last_x * stride + last_y).bit_length() + layer_bits)
        if bits > _KEY_BITS:
            return None
        return CellNumbering(tuple(ends[0].tolist()), stride, layer_bits, bits)


class CellNumbering(NamedTuple):
    """A key for each cell: `(x * stride + y) << layer_bits | z`, counted from the `first` cell.

    The stride leaves one y unused, so that no x runs on into the next.
    """

    first: tuple[float, ...]
    stride: int
    layer_bits: int
    bits: int  # of a whole key

    @property
    def key_dtype(self) -> type[np.uint32 | np.uint64]:
        return np.uint32 if self.bits < 32 else np.uint64
