"""Counting the neighbours of a vector of queries, which walk the index as one."""

import numpy as np

from octree_cli.engines.cpu import geometry
from octree_cli.engines.cpu.geometry import STACK
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    greatest,
    lanes_below,
    load,
    pointer,
    scratch,
    spread,
    store,
    where_below,
)
from octree_cli.engines.searching import Batch, Index
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.rounding import Reach


@helper
def _points_under(node: int, first_leaf: int, points: int) -> int:
    size = WIDTH
    while node < first_leaf:
        node, size = WIDTH * node + 1, WIDTH * size
    return min(size, points - WIDTH * (node - first_leaf))


@kernel
def count_neighbours(
    index: Index, batch: Batch, limit: float, reach: Reach, most: int, counts: Array
) -> None:
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    real, count = index.tiles.dtype, len(batch.rows)
    tile, lanes, stack = scratch(3, real), scratch(1, real), scratch(STACK, np.int64)
    limits, totals, none = scratch(1, real), scratch(1, np.int32), spread(real.type(0))

    for first in range(0, count, WIDTH):
        queries = geometry.group(pointer(batch.points), first, count, tile)
        around, middle = geometry.box_around(queries), geometry.in_lane(tile, WIDTH // 2)
        store(totals, 0, spread(np.int32(0)))
        bounds = geometry.squared_reaches(tile, limit, reach, limits)
        widest = greatest(bounds)
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            reaching = geometry.reaching(boxes, node, queries, bounds)
            if not reaching:
                continue
            farthest = geometry.to_far_corner(geometry.box_of(boxes, max(node, 1)), queries)
            if lanes_below(farthest, bounds) == reaching:  # all of it counts, or none
                size = _points_under(node, first_leaf, len(index.rows))
                for lane in range(WIDTH):
                    totals[lane] += size * (reaching >> lane & 1)
            elif node >= first_leaf:
                found = none
                for lane in range(WIDTH):
                    point = geometry.in_lane(tiles, 3 * WIDTH * (node - first_leaf) + lane)
                    found = where_below(geometry.between(point, queries), bounds, found + 1, found)
                store(lanes, 0, found)
                for lane in range(WIDTH):
                    totals[lane] += np.int32(lanes[lane])
            else:
                children = geometry.boxes_of_children(boxes, node)
                store(lanes, 0, geometry.to_far_corner(children, middle))
                near = lanes_below(geometry.gap(children, around), widest)
                top = geometry.push_children(stack, top, node, near, lanes)
                continue
            if most < len(index.rows):
                for lane in range(WIDTH):
                    lanes[lane] = limits[lane] if totals[lane] < most else 0
                bounds = load(lanes, 0)
        for lane in range(min(WIDTH, count - first)):
            counts[batch.rows[first + lane]] = min(totals[lane], most)
