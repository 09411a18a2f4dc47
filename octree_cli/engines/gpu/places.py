"""Locating points on a GPU, in a leaf or in a box. The host does this in NumPy."""

import cupy
import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import require_indexable
from octree_cli.space.morton import Cube


def locate(positions: Array, cube: Cube, depth: int, first_child: Array) -> Array:
    require_indexable(count := len(positions))
    with positions.device:
        leaves = cupy.empty(count, np.int32)
        kernel("places", "locate", real_size=positions.itemsize)(
            blocks_for(count), BLOCK,
            positions, count, *cube.origin, cube.size, depth, first_child, leaves,
        )  # fmt: skip
    return leaves


def rows_inside(
    points: Array, corners: NDArray[np.float64], rows: Array | None, input_rows: int
) -> Array:
    """The sorted input rows of the points inside the box. `rows` has each point's, if not its own.

    On a GPU, testing every point is quicker than walking down a tree.
    """
    require_indexable(count := len(points))
    with points.device:
        marks = cupy.zeros(input_rows, np.bool_)
        kernel("places", "mark_inside", real_size=points.itemsize)(
            card_of(points).striding_blocks(count), BLOCK,
            points, NULL if rows is None else rows, count, *corners.flat, marks,
        )  # fmt: skip
        return marks.nonzero()[0]
