"""The distance to the nearest triangle, for one query at a time and a leaf of triangles at once."""

import math

import numpy as np

from octree_cli.engines.cpu import geometry
from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.geometry import STACK, Position, all_lanes, cross, dot, in_lane, minus
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    Pointer,
    Vector,
    greater,
    greatest,
    lanes_below,
    lesser,
    load,
    pointer,
    scratch,
    spread,
    store,
    where_below,
)
from octree_cli.engines.searching import TRIANGLE_ROWS, TRIANGLE_TIE, Index
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

_TILE, _CORNER, _INVERSES, _NORMAL = (WIDTH * rows for rows in (TRIANGLE_ROWS, 3, 9, 12))


@helper
def _to_edge(tiles: Pointer, at: int, corner: int, query: Position) -> tuple[Vector, Vector]:
    """The squared distance to the edge from a corner, and a number that is positive inside it."""
    start = all_lanes(tiles, at + _CORNER * corner)
    edge = minus(all_lanes(tiles, at + _CORNER * ((corner + 1) % 3)), start)
    offset = minus(query, start)
    share = lesser(greater(dot(offset, edge) * load(tiles, at + _INVERSES + WIDTH * corner), 0), 1)
    square = geometry.between(offset, (share * edge[0], share * edge[1], share * edge[2]))
    return square, dot(cross(edge, offset), all_lanes(tiles, at + _NORMAL))


@helper
def _to_leaf(tiles: Pointer, at: int, query: Position) -> tuple[Vector, Vector]:
    """The squared distance to each triangle, and to its nearest edge."""
    to_edges, inside = _to_edge(tiles, at, 0, query)
    for corner in range(1, 3):
        square, side = _to_edge(tiles, at, corner, query)
        to_edges, inside = lesser(to_edges, square), lesser(inside, side)
    height = dot(minus(query, all_lanes(tiles, at)), all_lanes(tiles, at + _NORMAL))
    return where_below(spread(0.0), inside, lesser(height * height, to_edges), to_edges), to_edges


@helper
def _vote(tiles: Pointer, at: int, query: Position, tie: float, is_at_edge: bool) -> float:
    """One triangle's angle around the nearest point, times the query's height above it."""
    angle = math.pi if is_at_edge else math.tau
    for corner in range(3):
        own = in_lane(tiles, at + _CORNER * corner)
        if geometry.between(own, query) < tie:
            one = minus(in_lane(tiles, at + _CORNER * ((corner + 1) % 3)), own)
            other = minus(in_lane(tiles, at + _CORNER * ((corner + 2) % 3)), own)
            angle = math.atan2(
                dot(cross(one, other), in_lane(tiles, at + _NORMAL)), dot(one, other)
            )
    height: float = dot(minus(query, in_lane(tiles, at)), in_lane(tiles, at + _NORMAL))
    return angle * height


@helper
def _next_leaf(
    boxes: Pointer,
    first_leaf: int,
    query: Position,
    bound: float,
    stack: Pointer,
    top: int,
    gaps: Pointer,
) -> tuple[int, int]:
    """The next leaf that is nearer than the bound, or -1; and the new top of the stack."""
    in_all_lanes = spread(query[0]), spread(query[1]), spread(query[2])
    while top:
        top -= 1
        node = stack[top]
        if geometry.reaching(boxes, node, in_all_lanes, bound):
            if node >= first_leaf:
                return node - first_leaf, top
            store(gaps, 0, geometry.gap(geometry.boxes_of_children(boxes, node), (query, query)))
            top = geometry.push_children(stack, top, node, lanes_below(load(gaps, 0), bound), gaps)
    return -1, 0


@kernel
def to_triangles(
    index: Index, queries: Array, signed: bool, distances: Array, places: Array
) -> None:
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    gaps, stack = scratch(1, np.float64), scratch(STACK, np.int64)
    nearest = 0  # of the last query, which is likely near
    for number in range(len(queries)):
        query = geometry.position(pointer(queries), number)
        least, leaf = np.inf, nearest // WIDTH
        stack[0], top = 0, 1
        while leaf >= 0:
            squares, _ = _to_leaf(tiles, _TILE * leaf, query)
            if lanes_below(squares, least):
                least = -greatest(squares * -1)
                nearest = WIDTH * leaf + trailing_zeros(~lanes_below(least, squares))
            leaf, top = _next_leaf(boxes, first_leaf, query, least, stack, top, gaps)

        distance, votes = math.sqrt(least), 0.0
        tie = (distance + TRIANGLE_TIE * (distance + index.magnitude)) ** 2
        stack[0], top = 0, 1 if signed and least > 0 else 0
        leaf, top = _next_leaf(boxes, first_leaf, query, tie, stack, top, gaps)
        while leaf >= 0:
            squares, to_edges = _to_leaf(tiles, _TILE * leaf, query)
            tied, at_edges = lanes_below(squares, tie), lanes_below(to_edges, tie)
            while tied:
                lane = trailing_zeros(tied)
                tied &= tied - 1
                if WIDTH * leaf + lane < len(index.rows):
                    votes += _vote(
                        tiles, _TILE * leaf + lane, query, tie, at_edges >> lane & 1 != 0
                    )
            leaf, top = _next_leaf(boxes, first_leaf, query, tie, stack, top, gaps)
        distances[number], places[number] = -distance if votes < 0 else distance, nearest
