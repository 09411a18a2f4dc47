"""The distance to the nearest triangle, for one query at a time.

The boxes of a leaf's triangles are tested at once, which leaves few triangles to measure.
"""

import math

import numpy as np

from octree_cli.engines.cpu import geometry
from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.geometry import (
    STACK,
    Box,
    Position,
    all_lanes,
    cross,
    dot,
    in_lane,
    minus,
)
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    Pointer,
    greater,
    lanes_below,
    lesser,
    load,
    pointer,
    scratch,
    spread,
    store,
)
from octree_cli.engines.searching import TRIANGLE_ROWS, TRIANGLE_TIE, Index
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

_TILE, _CORNER, _INVERSES, _NORMAL = (WIDTH * rows for rows in (TRIANGLE_ROWS, 3, 9, 12))


@helper
def _start_of(place: int) -> int:
    """Where a triangle's first number lies in the tiles."""
    return _TILE * (place // WIDTH) + place % WIDTH


@helper
def _boxes_of_triangles(tiles: Pointer, leaf: int) -> Box:
    low = high = all_lanes(tiles, _TILE * leaf)
    for corner in range(1, 3):
        x, y, z = all_lanes(tiles, _TILE * leaf + _CORNER * corner)
        low = lesser(low[0], x), lesser(low[1], y), lesser(low[2], z)
        high = greater(high[0], x), greater(high[1], y), greater(high[2], z)
    return low, high


@helper
def _to_edge(tiles: Pointer, at: int, corner: int, query: Position) -> tuple[float, float]:
    """The squared distance to the edge from a corner, and a number that is positive inside it."""
    start = in_lane(tiles, at + _CORNER * corner)
    edge = minus(in_lane(tiles, at + _CORNER * ((corner + 1) % 3)), start)
    offset = minus(query, start)
    share = min(max(dot(offset, edge) * tiles[at + _INVERSES + WIDTH * corner], 0.0), 1.0)
    square = geometry.between(offset, (share * edge[0], share * edge[1], share * edge[2]))
    return square, dot(cross(edge, offset), in_lane(tiles, at + _NORMAL))


@helper
def _height(tiles: Pointer, at: int, query: Position) -> float:
    height: float = dot(minus(query, in_lane(tiles, at)), in_lane(tiles, at + _NORMAL))
    return height


@helper
def _to_triangle(tiles: Pointer, at: int, query: Position) -> tuple[float, float]:
    """The squared distance to a triangle, and to its nearest edge."""
    to_edges, inside = _to_edge(tiles, at, 0, query)
    for corner in range(1, 3):
        square, side = _to_edge(tiles, at, corner, query)
        to_edges, inside = min(to_edges, square), min(inside, side)
    return min(_height(tiles, at, query) ** 2, to_edges) if inside > 0 else to_edges, to_edges


@helper
def _vote(tiles: Pointer, at: int, query: Position, tie: float) -> float:
    """One triangle's angle around the nearest point, times the query's height above it."""
    square, to_edges = _to_triangle(tiles, at, query)
    if square >= tie:
        return 0.0
    angle = math.pi if to_edges < tie else math.tau
    for corner in range(3):
        own = in_lane(tiles, at + _CORNER * corner)
        if geometry.between(own, query) < tie:
            one = minus(in_lane(tiles, at + _CORNER * ((corner + 1) % 3)), own)
            other = minus(in_lane(tiles, at + _CORNER * ((corner + 2) % 3)), own)
            angle = math.atan2(
                dot(cross(one, other), in_lane(tiles, at + _NORMAL)), dot(one, other)
            )
    return angle * _height(tiles, at, query)


@helper
def _tie(square: float, magnitude: float) -> float:
    """Triangles nearer than this are as near as one at that squared distance. None ties with 0."""
    distance = math.sqrt(square)
    return (distance + TRIANGLE_TIE * (distance + magnitude)) ** 2 if square else 0.0


@kernel
def to_triangles(
    index: Index, queries: Array, signed: bool, distances: Array, places: Array, voters: Array
) -> None:
    """`voters` has room for every triangle, since all may tie for nearest."""
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    gaps, stack = scratch(1, np.float64), scratch(STACK, np.int64)
    nearest = 0
    for number in range(len(queries)):
        query = geometry.position(pointer(queries), number)
        guess = voters[0] = nearest  # the last query's triangle is likely near
        least, _ = _to_triangle(tiles, _start_of(guess), query)
        tie, found = _tie(least, index.magnitude), 1
        in_all_lanes = spread(query[0]), spread(query[1]), spread(query[2])
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = stack[top]
            if node >= first_leaf and not geometry.reaching(boxes, node, in_all_lanes, tie):
                continue
            if node < first_leaf:
                children = geometry.boxes_of_children(boxes, node)
                store(gaps, 0, geometry.gap(children, (query, query)))
                near = lanes_below(load(gaps, 0), tie)
                top = geometry.push_children(stack, top, node, near, gaps)
                continue
            leaf = node - first_leaf
            store(gaps, 0, geometry.gap(_boxes_of_triangles(tiles, leaf), (query, query)))
            left = lanes_below(load(gaps, 0), tie)
            while left:
                place = WIDTH * leaf + trailing_zeros(left)
                left &= left - 1
                if place == guess or place >= len(index.rows):
                    continue
                square, _ = _to_triangle(tiles, _start_of(place), query)
                if square < least:
                    tie = _tie(square, index.magnitude)
                    least, nearest, found = square, place, found if least < tie else 0
                    left &= lanes_below(load(gaps, 0), tie)
                voters[found] = place
                found += square < tie

        votes = 0.0
        for voter in range(found if signed else 0):
            votes += _vote(tiles, _start_of(voters[voter]), query, tie)
        distance = math.sqrt(least)
        distances[number], places[number] = -distance if votes < 0 else distance, nearest
