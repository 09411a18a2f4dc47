"""Where points on a GPU lie. On the host that is array code, which needs no engine started."""

import cupy
import numpy as np
from numpy.typing import NDArray

from octree_cli.arrays import Array
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import blocks_for, kernel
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


def inside_box(points: Array, corners: NDArray[np.float64]) -> Array:
    require_indexable(count := len(points))
    with points.device:
        inside = cupy.empty(count, np.bool_)
        kernel("places", "inside_box", real_size=points.itemsize)(
            card_of(points).striding_blocks(count), BLOCK, points, count, *corners.flat, inside
        )
    return inside
