"""The kernel that fills the leaves of the search index."""

import numpy as np

from octree_cli.engines.cpu.geometry import box_around, group
from octree_cli.engines.cpu.vectors import WIDTH, pointer, scratch, store
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel


@kernel
def fit_leaves(points: Array, start: int, stop: int, tiles: Array, leaf_boxes: Array) -> None:
    tile = scratch(3, points.dtype)
    for leaf in range(start, stop):
        lanes = group(pointer(points), WIDTH * leaf, len(points), tile)
        low, high = box_around(lanes)
        for axis in range(3):
            store(pointer(tiles), WIDTH * (3 * leaf + axis), lanes[axis])
            for lane in range(len(points) - WIDTH * leaf, WIDTH):
                tiles[leaf, axis, lane] = np.inf
            leaf_boxes[leaf // WIDTH, axis, leaf % WIDTH] = low[axis]
            leaf_boxes[leaf // WIDTH, 3 + axis, leaf % WIDTH] = high[axis]
