"""Reading the search index, and squared distances, inside kernels.

A position is a tuple of x, y and z, and a box a tuple of its low and high corner. Coordinates may
be numbers or vectors, so each function serves one query against a vector of points or boxes, and a
vector of queries against one. Rounding is monotonic, so no point is nearer than its box.
"""

from typing import Any

import numpy as np

from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    Pointer,
    Vector,
    greater,
    greatest,
    lanes_below,
    load,
)
from octree_cli.runtime.jit import helper
from octree_cli.space.rounding import Reach

Position = tuple[Any, Any, Any]
Box = tuple[Position, Position]

STACK = 9  # vectors of nodes that may wait on a walk's stack: one for each level, and a few seeds


@helper
def position(points: Pointer, row: int) -> Position:
    return points[3 * row], points[3 * row + 1], points[3 * row + 2]


@helper
def in_lane(tile: Pointer, at: int) -> Position:
    return tile[at], tile[at + WIDTH], tile[at + 2 * WIDTH]


@helper
def all_lanes(tile: Pointer, at: int) -> Position:
    return load(tile, at), load(tile, at + WIDTH), load(tile, at + 2 * WIDTH)


@helper
def box_of(boxes: Pointer, node: int) -> Box:
    at = 6 * WIDTH * ((node - 1) // WIDTH) + (node - 1) % WIDTH
    return in_lane(boxes, at), in_lane(boxes, at + 3 * WIDTH)


@helper
def boxes_of_children(boxes: Pointer, node: int) -> Box:
    return all_lanes(boxes, 6 * WIDTH * node), all_lanes(boxes, 6 * WIDTH * node + 3 * WIDTH)


@helper
def group(points: Pointer, first: int, count: int, tile: Pointer) -> Position:
    """WIDTH of `count` points from `first` on, one to a lane. The last fills any spare lanes."""
    for lane in range(WIDTH):
        row = min(first + lane, count - 1)
        tile[lane], tile[WIDTH + lane], tile[2 * WIDTH + lane] = position(points, row)
    return all_lanes(tile, 0)


@helper
def box_around(points: Position) -> Box:
    x, y, z = points
    low = -greatest(x * -1), -greatest(y * -1), -greatest(z * -1)
    return low, (greatest(x), greatest(y), greatest(z))


@helper
def minus(a: Position, b: Position) -> Position:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def dot(a: Position, b: Position) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Position, b: Position) -> Position:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def _squared(x: Any, y: Any, z: Any) -> Any:
    return x * x + y * y + z * z


@helper
def between(a: Position, b: Position) -> Any:
    return _squared(a[0] - b[0], a[1] - b[1], a[2] - b[2])


@helper
def gap(a: Box, b: Box) -> Vector:
    return _squared(
        greater(greater(a[0][0] - b[1][0], b[0][0] - a[1][0]), 0),
        greater(greater(a[0][1] - b[1][1], b[0][1] - a[1][1]), 0),
        greater(greater(a[0][2] - b[1][2], b[0][2] - a[1][2]), 0),
    )


@helper
def to_far_corner(box: Box, query: Position) -> Vector:
    low, high = box
    return _squared(
        greater(query[0] - low[0], high[0] - query[0]),
        greater(query[1] - low[1], high[1] - query[1]),
        greater(query[2] - low[2], high[2] - query[2]),
    )


@helper
def squared_reaches(tile: Pointer, limit: float, reach: Reach, limits: Pointer) -> Vector:
    """Each lane's own limit, by the rule of `Reach.around`. They are also left in `limits`."""
    for lane in range(WIDTH):
        x, y, z = in_lane(tile, lane)
        magnitude = np.float64(abs(x)) + abs(y) + abs(z)
        radius = min(reach.least + reach.rounding * magnitude, reach.most)
        limits[lane] = max(limit, radius * radius)
    return load(limits, 0)


@helper
def reaching(boxes: Pointer, node: int, queries: Position, bounds: Vector) -> int:
    """The lanes whose bound reaches into a node. The root has no box, and all reach it."""
    return lanes_below(gap(box_of(boxes, node), (queries, queries)), bounds) if node else -1


@helper
def push_children(stack: Pointer, top: int, node: int, children: int, order: Pointer) -> int:
    """Push the children in a bit mask so that the least in `order` is on top; return the top."""
    least, least_at = trailing_zeros(children), top
    while children:
        child = trailing_zeros(children)
        children &= children - 1
        stack[top] = WIDTH * node + 1 + child
        if order[child] < order[least]:
            least, least_at = child, top
        top += 1
    if least_at < top:
        stack[least_at], stack[top - 1] = stack[top - 1], stack[least_at]
    return top
