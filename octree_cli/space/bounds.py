"""The bounding box of a cloud's finite points."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError

_BLOCK = 1 << 17


class Bounds(NamedTuple):
    low: list[float]
    high: list[float]
    finite: int  # the number of points

    @classmethod
    def of_parts(cls, parts: NDArray[np.float64]) -> Self:
        """From a column for each part of the points: low x y z, high x y z and their count."""
        low, high = parts[:3].min(axis=1).tolist(), parts[3:6].max(axis=1).tolist()
        return cls(low, high, int(parts[6].sum()))

    @classmethod
    def of_each(cls, parts: NDArray[np.float64]) -> list[Self]:
        """As `of_parts`, for several clouds along a first axis."""
        lows, highs = parts[:, :3].min(axis=2).tolist(), parts[:, 3:6].max(axis=2).tolist()
        counts = parts[:, 6].sum(axis=1).astype(int).tolist()
        return list(map(cls, lows, highs, counts, strict=True))

    def not_empty(self, rows: int) -> Self:
        """These bounds, or an error if none of the cloud's `rows` is finite."""
        require_points(self.finite, rows)
        return self


def require_points(finite: int, rows: int) -> None:
    if not finite:
        raise DataError("no point has finite coordinates" if rows else "there are no points")


NO_BOUNDS = Bounds([np.inf] * 3, [-np.inf] * 3, 0)


def joined_bounds(parts: Sequence[Bounds]) -> Bounds:
    columns = [[*low, *high, finite] for low, high, finite in (NO_BOUNDS, *parts)]
    return Bounds.of_parts(np.array(columns).T)


def is_inside(points: Array, box: NDArray[np.float64]) -> Array:
    """Whether each point lies between a low and a high corner, faces included."""
    x, y, z = ((own >= low) & (own <= high) for own, low, high in zip(points.T, *box, strict=True))
    return x & y & z


def host_bounds(points: NDArray[Any]) -> Bounds:
    """In NumPy, so that commands which need no kernel do not start numba."""
    blocks = [points[block] for block in parallel.blocks(len(points), _BLOCK)] or [points]
    return Bounds.of_parts(np.array(parallel.each(_of_block, blocks)).T)


def _of_block(points: NDArray[Any]) -> list[float]:
    box = _box(points)
    if not np.isfinite(box).all():
        x, y, z = np.isfinite(points).T
        box = _box(points := points.compress(x & y & z, axis=0))
    return [*box, len(points)]


def _box(points: NDArray[Any]) -> list[float]:
    """NumPy reduces an axis of three slowly, so many points are laid side by side first."""
    lows = highs = points
    if (width := int(len(points) ** 0.5)) > 32:
        wide, rest = points[: width**2].reshape(width, -1), points[width**2 :]
        lows = np.concatenate([wide.min(axis=0).reshape(-1, 3), rest])
        highs = np.concatenate([wide.max(axis=0).reshape(-1, 3), rest])
    low, high = (
        lows.T.copy().min(axis=1, initial=np.inf),
        highs.T.copy().max(axis=1, initial=-np.inf),
    )
    return [*low.tolist(), *high.tolist()]
