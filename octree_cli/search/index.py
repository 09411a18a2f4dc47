"""Building the search index, which `engines.searching.Index` describes."""

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.runtime.arrays import Array


def make_index(engine: Engine, points: Array, rows: Array) -> Index:
    """Any order of `points` gives right answers, and that of `order.in_order` quick ones."""
    width = engine.search.width

    def parents(count: int) -> int:
        return -(-count // width)

    levels = [parents(len(points))]  # the number of nodes, from the leaves up to below the root
    while levels[-1] > width:
        levels.append(parents(levels[-1]))
    first_leaf = sum(width**level for level in range(len(levels)))

    engine.reserve(2 * points.nbytes)
    tiles = engine.empty((levels[0], 3, width), points.dtype)
    boxes = engine.empty((first_leaf // width + parents(levels[0]), 6, width), points.dtype)
    index = Index(points, rows, tiles, boxes, first_leaf)
    engine.search.fit_leaves(index)
    first = first_leaf
    for count in levels[1:]:
        first //= width
        engine.search.fit_nodes(index, range(first, first + count))
    return index
