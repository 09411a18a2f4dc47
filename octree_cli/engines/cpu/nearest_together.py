"""Short lists of neighbours, for a vector of queries that lie close together.

Each lane keeps one query's sorted list, and the lanes walk the index as one.
"""

import numpy as np

from octree_cli.engines.cpu import geometry, lists
from octree_cli.engines.cpu.geometry import STACK
from octree_cli.engines.cpu.vectors import (
    HAS_AVX512,
    WIDTH,
    Pointer,
    Vector,
    greater,
    greatest,
    lanes_below,
    load,
    pointer,
    scratch,
    spread,
    store,
    where_below,
)
from octree_cli.engines.searching import FOREIGN, Batch, Index, Lists
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

LONGEST = 64  # insertion is quadratic in a list's length
_MOST_LEAVES = 512  # queries that need more lie too far apart to share a walk
_AT_ONCE = 4 if HAS_AVX512 else 2  # points that share a pass over the lists, in registers

Entry = tuple[Vector, Vector]  # squared distances and places


@helper
def _ordered(a: Entry, b: Entry) -> tuple[Entry, Entry]:
    nearer = where_below(b[0], a[0], b[0], a[0]), where_below(b[0], a[0], b[1], a[1])
    return nearer, (greater(a[0], b[0]), where_below(b[0], a[0], a[1], b[1]))


@helper
def _insert(
    squares: Pointer, places: Pointer, length: int, hits: Pointer, hit_places: Pointer, at: int
) -> None:
    """Insert `_AT_ONCE` hits from `at` on. Each swaps with any farther entry that it meets."""
    a = load(hits, WIDTH * at), spread(hit_places[at])
    b = load(hits, WIDTH * (at + 1)), spread(hit_places[at + 1])
    c = load(hits, WIDTH * (at + _AT_ONCE - 2)), spread(hit_places[at + _AT_ONCE - 2])
    d = load(hits, WIDTH * (at + _AT_ONCE - 1)), spread(hit_places[at + _AT_ONCE - 1])
    for rank in range(length):
        entry = load(squares, WIDTH * rank), load(places, WIDTH * rank)
        entry, a = _ordered(entry, a)
        entry, b = _ordered(entry, b)
        if _AT_ONCE == 4:
            entry, c = _ordered(entry, c)
            entry, d = _ordered(entry, d)
        store(squares, WIDTH * rank, entry[0])
        store(places, WIDTH * rank, entry[1])


@kernel
def nearest_together(index: Index, batch: Batch, limit: float, result: Lists, left: Array) -> int:
    """Answer the queries that suit this kernel. The others go in `left`; returns their number."""
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    rows, count, real = lists.rows_of(index, batch, result), len(batch.rows), index.tiles.dtype
    squares, places = scratch(LONGEST, real), scratch(LONGEST, np.int32)
    hits, hit_places = scratch(WIDTH + _AT_ONCE, real), scratch(2, np.int32)
    tile, lanes, stack = scratch(3, real), scratch(1, real), scratch(STACK, np.int64)
    own = batch.first_place != FOREIGN
    home, left_count = 0, 0

    for first in range(0, count, WIDTH):
        queries = geometry.group(pointer(batch.points), first, count, tile)
        around, middle = geometry.box_around(queries), geometry.in_lane(tile, WIDTH // 2)
        length = 1
        for lane in range(WIDTH):
            wanted = lists.wanted(rows, min(first + lane, count - 1))
            lanes[lane] = limit if 0 < wanted <= LONGEST else 0
            length = max(length, wanted if wanted <= LONGEST else 0)
        bounds = load(lanes, 0)
        for rank in range(length):
            store(squares, WIDTH * rank, bounds)
            store(places, WIDTH * rank, spread(np.int32(-1)))

        # The leaves around `home` come before the root, to give the walk tight bounds.
        home = (batch.first_place + first) // WIDTH if own else home
        stack[0], top = 0, 1
        for leaf in (home - 1, home + 1, home):
            stack[top] = first_leaf + leaf
            top += 0 <= leaf < len(index.tiles)
        seeding, held, leaves = True, 0, 0
        while top and leaves < _MOST_LEAVES:
            top -= 1
            node = stack[top]
            leaf = node - first_leaf
            seeding &= node > 0
            if not geometry.reaching(boxes, node, queries, bounds):
                continue
            if leaf < 0:
                children = geometry.boxes_of_children(boxes, node)
                store(lanes, 0, geometry.to_far_corner(children, middle))
                near = lanes_below(geometry.gap(children, around), greatest(bounds))
                top = geometry.push_children(stack, top, node, near, lanes)
            elif seeding or abs(leaf - home) > 1:
                leaves += 1
                for lane in range(WIDTH):
                    point = geometry.in_lane(tiles, 3 * WIDTH * leaf + lane)
                    square = geometry.between(point, queries)
                    store(hits, WIDTH * held, square)
                    hit_places[held] = WIDTH * leaf + lane
                    if own and leaf == home:
                        hits[WIDTH * held + lane] = np.inf
                    held += lanes_below(square, bounds) != 0
                while held >= _AT_ONCE:
                    held -= _AT_ONCE
                    _insert(squares, places, length, hits, hit_places, held)
                bounds = load(squares, WIDTH * (length - 1))
        if held:
            for spare in range(held, _AT_ONCE):
                store(hits, WIDTH * spare, spread(limit))
            _insert(squares, places, length, hits, hit_places, 0)

        for lane in range(min(WIDTH, count - first)):
            wanted = lists.wanted(rows, first + lane)
            if top or wanted > LONGEST or (wanted and places[WIDTH * (wanted - 1) + lane] < 0):
                left[left_count] = first + lane
                left_count += 1
            else:
                lists.write(rows, first + lane, squares, places, lane, WIDTH, wanted)
        home = max(places[WIDTH - 1], 0) // WIDTH  # the next queries follow on from the last
    return left_count
