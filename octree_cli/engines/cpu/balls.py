"""The moments of the index's nodes, and of the balls around a vector of queries."""

from typing import Any

import numpy as np

from octree_cli.engines.cpu import geometry
from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.geometry import STACK, Position
from octree_cli.engines.cpu.planes import (
    Moments,
    describe,
    no_moments,
    offset,
    plus_point,
    widened_point,
)
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    Pointer,
    Vector,
    greatest,
    lanes_below,
    plus_product,
    pointer,
    scratch,
    spread,
    store,
    where_below,
    widened,
)
from octree_cli.engines.jobs import MOMENTS, Shapes
from octree_cli.engines.searching import FOREIGN, Batch, Index
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.rounding import Reach


@helper
def _read(numbers: Pointer, at: int, step: int) -> Moments:
    return (
        numbers[at], numbers[at + step], numbers[at + 2 * step], numbers[at + 3 * step],
        numbers[at + 4 * step], numbers[at + 5 * step], numbers[at + 6 * step],
        numbers[at + 7 * step], numbers[at + 8 * step], numbers[at + 9 * step],
    )  # fmt: skip


@helper
def _plus_node(total: Moments, node: Moments, corner: Position, weight: Any) -> Moments:
    """Adds moments that were taken about `corner`, times a weight of 0 or 1."""
    count, sx, sy, sz, xx, yy, zz, xy, xz, yz = node
    x, y, z = corner
    tx, ty, tz = sx + count * x, sy + count * y, sz + count * z
    return (
        total[0] + weight * count,
        total[1] + weight * tx,
        total[2] + weight * ty,
        total[3] + weight * tz,
        total[4] + weight * (xx + x * sx + x * tx),
        total[5] + weight * (yy + y * sy + y * ty),
        total[6] + weight * (zz + z * sz + z * tz),
        total[7] + weight * (xy + x * sy + y * tx),
        total[8] + weight * (xz + x * sz + z * tx),
        total[9] + weight * (yz + y * sz + z * ty),
    )


@kernel
def sum_moments(index: Index, start: int, stop: int, moments: Array) -> None:
    boxes, first_leaf = pointer(index.boxes), index.first_leaf
    for node in range(start, stop):
        corner = offset(geometry.box_of(boxes, node)[0], (0.0, 0.0, 0.0))
        total = no_moments(0.0)
        if node >= first_leaf:
            first = WIDTH * (node - first_leaf)
            for place in range(first, min(first + WIDTH, len(index.rows))):
                x, y, z = offset(widened_point(index.points, place), corner)
                total = plus_point(total, x, y, z)
        else:
            for child in range(WIDTH * node + 1, WIDTH * node + 1 + WIDTH):
                low = geometry.box_of(boxes, child)[0]
                if low[0] < np.inf:
                    own = _read(pointer(moments), MOMENTS * child, 1)
                    total = _plus_node(total, own, offset(low, corner), 1.0)
        for column in range(MOMENTS):
            moments[node, column] = total[column]


@helper
def _plus_point_within(
    total: Moments, point: Position, queries: Position, bounds: Vector
) -> Moments:
    square, zero = geometry.between(point, queries), spread(0.0)
    x, y, z = offset(point, _widened(queries))
    x = where_below(square, bounds, x, zero)
    y = where_below(square, bounds, y, zero)
    z = where_below(square, bounds, z, zero)
    count, sx, sy, sz, xx, yy, zz, xy, xz, yz = total
    return (
        where_below(square, bounds, count + 1, count), sx + x, sy + y, sz + z,
        plus_product(xx, x, x), plus_product(yy, y, y), plus_product(zz, z, z),
        plus_product(xy, x, y), plus_product(xz, x, z), plus_product(yz, y, z),
    )  # fmt: skip


@helper
def _widened(points: Position) -> Position:
    return widened(points[0]), widened(points[1]), widened(points[2])


@helper
def _sum_balls(
    index: Index, moments: Pointer, queries: Position, bounds: Vector, stack: Pointer
) -> Moments:
    """Each lane's moments about its query."""
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    around, widest = geometry.box_around(queries), greatest(bounds)
    total = no_moments(spread(0.0))
    stack[0], top = 0, 1
    while top:
        top -= 1
        node = stack[top]
        reaching = geometry.reaching(boxes, node, queries, bounds)
        if not reaching:
            continue
        box = geometry.box_of(boxes, max(node, 1))
        farthest = geometry.to_far_corner(box, queries)
        if lanes_below(farthest, bounds) == reaching:  # all of it counts, or none
            weight = where_below(farthest, bounds, spread(1.0), spread(0.0))
            corner = offset(box[0], _widened(queries))
            total = _plus_node(total, _read(moments, MOMENTS * node, 1), corner, weight)
        elif node >= first_leaf:
            tile = 3 * WIDTH * (node - first_leaf)
            points = geometry.all_lanes(tiles, tile)
            near = lanes_below(geometry.gap((points, points), around), widest)
            while near:
                point = geometry.in_lane(tiles, tile + trailing_zeros(near))
                total = _plus_point_within(total, point, queries, bounds)
                near &= near - 1
        else:
            near = lanes_below(
                geometry.gap(geometry.boxes_of_children(boxes, node), around), widest
            )
            while near:
                stack[top], top = WIDTH * node + 1 + trailing_zeros(near), top + 1
                near &= near - 1
    return total


@kernel
def fit_to_balls(
    index: Index,
    rounding: float,
    moments: Array,
    batch: Batch,
    limit: float,
    reach: Reach,
    shapes: Shapes,
    counts: Array,
) -> None:
    real, count, is_own = index.tiles.dtype, len(batch.rows), batch.first_place != FOREIGN
    tile, limits, stack = scratch(3, real), scratch(1, real), scratch(STACK, np.int64)
    sums = scratch(MOMENTS, np.float64)
    for first in range(0, count, WIDTH):
        queries = geometry.group(pointer(batch.points), first, count, tile)
        bounds = geometry.squared_reaches(tile, limit, reach, limits)
        for column, vector in enumerate(
            _sum_balls(index, pointer(moments), queries, bounds, stack)
        ):
            store(sums, WIDTH * column, vector)
        for row in range(first, min(first + WIDTH, count)):
            own, query = _read(sums, row - first, WIDTH), widened_point(batch.points, row)
            describe(own, query, rounding, query, is_own, shapes, row)
            counts[row] = own[0]
