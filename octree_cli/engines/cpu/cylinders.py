"""The heights of the points in the cylinders around a vector of queries."""

import math
from typing import Any

import numpy as np

from octree_cli.engines.cpu import geometry
from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.geometry import STACK, Box, Position, all_lanes, dot, minus
from octree_cli.engines.cpu.planes import widened_point
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    Pointer,
    Vector,
    greater,
    lanes_below,
    load,
    pointer,
    scratch,
    spread,
    store,
    where_below,
    widened,
)
from octree_cli.engines.jobs import MOMENTS
from octree_cli.engines.searching import Index
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.rounding import Reach

# A vector of each: the centre, the unit normal, the radius and half the length.
Cylinders = tuple[Position, Position, Vector, Vector]
Sums = tuple[Vector, Vector, Vector]


@helper
def _lay_out(
    queries: Array, normals: Array, first: int, sizes: tuple[Reach, Reach], room: Pointer
) -> tuple[Cylinders, Box]:
    """The cylinders from `first` on, and the box around them. An empty one's length is negative."""
    for lane in range(WIDTH):
        row = min(first + lane, len(queries) - 1)
        centre, normal = widened_point(queries, row), widened_point(normals, row)
        magnitude, norm = (
            abs(centre[0]) + abs(centre[1]) + abs(centre[2]),
            math.sqrt(dot(normal, normal)),
        )
        radius = min(sizes[0].least + sizes[0].rounding * magnitude, sizes[0].most)
        length = min(sizes[1].least + sizes[1].rounding * magnitude, sizes[1].most)
        room[6 * WIDTH + lane], room[7 * WIDTH + lane] = radius, length if norm > 0 else -np.inf
        for axis in range(3):
            share = normal[axis] / norm if norm > 0 else 0.0
            extent = length * abs(share) + radius * math.sqrt(max(1 - share * share, 0) + 1e-12)
            at = axis * WIDTH + lane
            room[at], room[at + 3 * WIDTH] = centre[axis], share
            room[at + 8 * WIDTH], room[at + 11 * WIDTH] = (
                centre[axis] - extent,
                centre[axis] + extent,
            )
    low, high = (
        geometry.box_around(all_lanes(room, 8 * WIDTH))[0],
        geometry.box_around(all_lanes(room, 11 * WIDTH))[1],
    )
    return (
        all_lanes(room, 0),
        all_lanes(room, 3 * WIDTH),
        load(room, 6 * WIDTH),
        load(room, 7 * WIDTH),
    ), (low, high)


@helper
def _wide(p: Position) -> Position:
    return np.float64(p[0]), np.float64(p[1]), np.float64(p[2])


@helper
def _wide_lanes(p: Position) -> Position:
    return widened(p[0]), widened(p[1]), widened(p[2])


@helper
def _excess(cylinders: Cylinders, point: Position, margin: float) -> tuple[Vector, Vector]:
    """Negative where the point is in the cylinder grown by a margin; and the point's height."""
    centres, normals, radii, lengths = cylinders
    offset = minus(point, centres)
    height, radii = dot(offset, normals), greater(radii + margin, 0)
    beside = dot(offset, offset) - height * height - radii * radii
    beside = where_below(spread(0.0), radii, beside, spread(1.0))
    return greater(beside, greater(height, height * -1) - (lengths + margin)), height


@helper
def _plus(sums: Sums, excess: Vector, count: Any, heights: Vector, squares: Vector) -> Sums:
    zero = spread(0.0)
    return (
        where_below(excess, zero, sums[0] + count, sums[0]),
        where_below(excess, zero, sums[1] + heights, sums[1]),
        where_below(excess, zero, sums[2] + squares, sums[2]),
    )


@helper
def _plus_node(
    sums: Sums, cylinders: Cylinders, excess: Vector, corner: Position, m: Pointer, at: int
) -> Sums:
    x, y, z = cylinders[1]
    base, above = (
        dot(minus(corner, cylinders[0]), (x, y, z)),
        dot((m[at + 1], m[at + 2], m[at + 3]), (x, y, z)),
    )
    squares = dot((m[at + 4], m[at + 5], m[at + 6]), (x * x, y * y, z * z))
    squares = squares + 2 * dot((m[at + 7], m[at + 8], m[at + 9]), (x * y, x * z, y * z))
    heights = above + m[at] * base
    return _plus(sums, excess, m[at], heights, squares + base * (above + heights))


@helper
def _touching(low: Position, high: Position, around: Box) -> int:
    gaps = geometry.gap((_wide_lanes(low), _wide_lanes(high)), around)
    return int(lanes_below(gaps, 1e-300))


@kernel
def sum_cylinders(
    index: Index,
    moments: Array,
    queries: Array,
    normals: Array,
    sizes: tuple[Reach, Reach],
    results: Array,
) -> None:
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    room, stack = scratch(14, np.float64), scratch(STACK, np.int64)
    for first in range(0, len(queries), WIDTH):
        cylinders, around = _lay_out(queries, normals, first, sizes, room)
        sums = spread(0.0), spread(0.0), spread(0.0)
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            if node:  # the ball around its box is tested
                box = geometry.box_of(boxes, node)
                low, high = _wide(box[0]), _wide(box[1])
                centre = (low[0] + high[0]) / 2, (low[1] + high[1]) / 2, (low[2] + high[2]) / 2
                margin = math.sqrt(geometry.between(low, high)) / 2
                reaching = lanes_below(_excess(cylinders, centre, margin)[0], 0)
                holding = _excess(cylinders, centre, -margin)[0]
                if lanes_below(holding, 0) == reaching:
                    if reaching:
                        sums = _plus_node(
                            sums, cylinders, holding, low, pointer(moments), MOMENTS * node
                        )
                    continue
            if node < first_leaf:
                children = geometry.boxes_of_children(boxes, node)
                near = _touching(children[0], children[1], around)
                while near:
                    stack[top], top = WIDTH * node + 1 + trailing_zeros(near), top + 1
                    near &= near - 1
                continue
            tile = 3 * WIDTH * (node - first_leaf)
            near = _touching(all_lanes(tiles, tile), all_lanes(tiles, tile), around)
            while near:
                point = _wide(geometry.in_lane(tiles, tile + trailing_zeros(near)))
                excess, height = _excess(cylinders, point, 0.0)
                sums = _plus(sums, excess, 1.0, height, height * height)
                near &= near - 1
        for column in range(3):
            store(room, 0, sums[column])
            for row in range(first, min(first + WIDTH, len(queries))):
                results[row, column] = room[row - first]
