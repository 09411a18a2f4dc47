"""Where points on a GPU lie. On the host that is array code, which needs no engine started."""

import cupy
import numpy as np
from numpy.typing import NDArray

from octree_cli.arrays import Array
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.limits import require_indexable
from octree_cli.morton import Cube


def locate(positions: Array, cube: Cube, depth: int, first_child: Array) -> Array:
    require_indexable(count := len(positions))
    with positions.device:
        leaves = cupy.empty(count, np.int32)
        kernel("places", "locate", real_size=positions.itemsize)(
            blocks_for(count), BLOCK,
            positions, count, *cube.origin, cube.size, depth, first_child, leaves,
        )  # fmt: skip
    return leaves


def rows_inside(points: Array, corners: NDArray[np.float64], rows: Array | None, of: int) -> Array:
    """Ascending, of so many. Testing every point is quicker here than a walk down a tree."""
    require_indexable(count := len(points))
    with points.device:
        marks = cupy.zeros(of, np.bool_)
        kernel("places", "mark_inside", real_size=points.itemsize)(
            card_of(points).striding_blocks(count), BLOCK,
            points, NULL if rows is None else rows, count, *corners.flat, marks,
        )  # fmt: skip
        return marks.nonzero()[0]
