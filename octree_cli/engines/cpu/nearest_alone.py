"""Lists of neighbours of any length, for one query at a time."""

import numpy as np

from octree_cli.engines.cpu import geometry, lists
from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.geometry import STACK
from octree_cli.engines.cpu.hits import sort_hits
from octree_cli.engines.cpu.vectors import (
    WIDTH,
    lanes_below,
    pointer,
    scratch,
    spread,
    store,
)
from octree_cli.engines.searching import FOREIGN, Batch, Index, Lists
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel

_SURPLUS = 2  # hits are sorted and cut when they are this many times the list's length


def room_for(longest: int) -> int:
    """The length of the kernel's two buffers. A sort moves hits from half to half."""
    return 2 * (_SURPLUS * longest + 2 * WIDTH)


@kernel
def nearest_alone(
    index: Index,
    batch: Batch,
    limit: float,
    result: Lists,
    chosen: Array,
    buffers: tuple[Array, Array],
) -> None:
    tiles, boxes, first_leaf = pointer(index.tiles), pointer(index.boxes), index.first_leaf
    rows, points, real = (
        lists.rows_of(index, batch, result),
        pointer(index.points),
        index.tiles.dtype,
    )
    squares, places, half = pointer(buffers[0]), pointer(buffers[1]), len(buffers[0]) // 2
    lanes, stack = scratch(1, real), scratch(STACK, np.int64)
    start, found, last_place = 0, 0, FOREIGN

    for number in chosen:
        query, wanted = geometry.position(pointer(batch.points), number), lists.wanted(rows, number)
        own_place = FOREIGN if batch.first_place == FOREIGN else batch.first_place + number
        bound = limit
        if limit == np.inf and found >= wanted:  # the last query's neighbours are likely near
            farthest = real.type(0)
            for at in range(start, start + wanted):
                place = last_place if places[at] == own_place else places[at]
                farthest = max(farthest, geometry.between(geometry.position(points, place), query))
            bound = np.nextafter(farthest, limit)

        found, last_place, enough = 0, own_place, wanted if bound == np.inf else _SURPLUS * wanted
        in_all_lanes = spread(query[0]), spread(query[1]), spread(query[2])
        stack[0], top = 0, int(wanted > 0)
        while top:
            top -= 1
            node = stack[top]
            if not geometry.reaching(boxes, node, in_all_lanes, bound):
                continue
            if node < first_leaf:
                children = geometry.boxes_of_children(boxes, node)
                gaps = geometry.gap(children, (query, query))
                # Of the boxes that hold the query, the tightest is the best guess.
                store(lanes, 0, gaps + geometry.to_far_corner(children, query) * 2.0**-8)
                top = geometry.push_children(stack, top, node, lanes_below(gaps, bound), lanes)
                continue
            first = WIDTH * (node - first_leaf)
            square = geometry.between(geometry.all_lanes(tiles, 3 * first), query)
            store(lanes, 0, square)
            hits = lanes_below(square, bound)
            while hits:
                lane = trailing_zeros(hits)
                hits &= hits - 1
                squares[start + found], places[start + found] = lanes[lane], first + lane
                found += first + lane != own_place
            if found >= enough:
                start = sort_hits(squares, places, start, half - start, found)
                found, bound, enough = wanted, squares[start + wanted - 1], _SURPLUS * wanted
        start = sort_hits(squares, places, start, half - start, found)
        lists.write(rows, number, squares, places, start, 1, found)
