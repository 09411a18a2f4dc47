"""A coordinate that lies on a face or a radius to within its own rounding counts as on it.

Scans and grids are spaced in decimals, which binary numbers miss by a little either way. Without
this slack, a grid of 10 cm would fall unevenly into cells of 10 cm.
"""

import sys
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Of a cell or a radius. It covers a small coordinate that LAS stores as a difference of large ones.
LEAST_SLACK = 2.0**-32
# Where coordinates are nearly as coarse as a cell or a radius, the slack stops at this much of it.
MOST_CELL_SLACK, MOST_RADIUS_SLACK = 1 / 4, 1 / 8

_FLOAT32: Any = np.dtype(np.float32)
_LARGEST, _LARGEST_OFFSET = np.finfo(np.float64).max, 1e7


def rounding_of(*dtypes: DTypeLike) -> float:
    """How far a coordinate of the coarsest type may be off, as a fraction of its size.

    A float64 has mostly been scaled and shifted, and so rounded several times. The result is a
    power of two, so that products with it are exact on every engine.
    """
    return 2.0**-23 if _FLOAT32 in dtypes else 2.0**-50


def face_slack(faces: Any, dtype: DTypeLike, offsets: Any = 0) -> Any:
    """How far beyond a box's face a coordinate may lie.

    A coordinate that was made by adding an offset, as in LAS, has that offset's rounding too.
    """
    return rounding_of(dtype) / 2 * np.abs(faces) + rounding_of(np.float64) * np.abs(offsets)


def likely_offsets(some_points: NDArray[Any]) -> NDArray[np.float64]:
    """A guess at unknown offsets: the points' size, since writers start from a corner of them."""
    sizes = np.fmax.reduce(np.abs(some_points, dtype=np.float64), initial=0)
    return np.asarray(np.minimum(sizes, _LARGEST_OFFSET))


def widened_box(corners: NDArray[np.float64], dtype: DTypeLike, offsets: Any = 0) -> Any:
    """The corners with their slack. They are finite, so that no box holds a point at infinity."""
    corners = corners.clip(-_LARGEST, _LARGEST)
    with np.errstate(over="ignore"):
        moves = face_slack(corners, dtype, offsets) * [[-1], [1]]
        return (corners + moves).clip(-_LARGEST, _LARGEST)


class Reach(NamedTuple):
    """A radius with its slack, which grows with the size of the query's coordinates."""

    least: float
    most: float
    rounding: float

    @classmethod
    def of(cls, radius: float, rounding: float) -> Self:
        least = radius * (1 + 2 * rounding + LEAST_SLACK)
        return cls(least, radius * (1 + MOST_RADIUS_SLACK), rounding)

    def at(self, magnitude: Any) -> Any:
        """The radius for queries with this |x| + |y| + |z|. The count kernels do the same."""
        return np.minimum(self.least + self.rounding * magnitude, self.most)

    def around(self, queries: NDArray[Any]) -> Any:
        x, y, z = np.abs(queries.T, dtype=np.float64)
        return self.at(x + y + z)


class Spacing(NamedTuple):
    """A least distance between points, with its slack.

    Two points are too near if their squared distance is under `square`, unless along some axis they
    lie `max(most - rounding * the larger coordinate, least)` apart. So the slack helps only the
    rows and columns of a grid, and all other points keep the whole distance.
    """

    square: float
    least: float
    most: float
    rounding: float

    @classmethod
    def of(cls, distance: float, rounding: float) -> Self:
        square = max(distance * distance, sys.float_info.min)
        least, most = distance * (1 - MOST_RADIUS_SLACK), distance * (1 - LEAST_SLACK)
        return cls(square, least, most, rounding)
