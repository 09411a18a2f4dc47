"""The box around points on the host. In NumPy, so that `info` need not start numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli import parallel

_BLOCK = 1 << 17


def bounds(points: NDArray[Any]) -> NDArray[np.float64]:
    """As `Engine.bounds`."""
    blocks = [points[block] for block in parallel.blocks(len(points), _BLOCK)] or [points]
    return np.array(parallel.each(_of_block, blocks)).T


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
