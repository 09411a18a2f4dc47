"""Building the search index, which `engines.searching.Index` describes."""

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.jobs import MOMENTS
from octree_cli.engines.searching import Index
from octree_cli.runtime.arrays import Array, namespace


def make_index(engine: Engine, points: Array, rows: Array) -> Index:
    """Any order of `points` gives right answers, and that of `order.in_order` quick ones."""
    width = engine.search.width
    leaves, *upper = node_levels(len(points), width)
    engine.reserve(2 * points.nbytes)
    tiles = engine.empty((len(leaves), 3, width), points.dtype)
    boxes = engine.empty(((leaves[-1] - 1) // width + 1, 6, width), points.dtype)
    index = Index(points, rows, tiles, boxes, leaves.start)
    engine.search.fit_leaves(index)
    for nodes in upper:
        engine.search.fit_nodes(index, nodes)
    return index


def node_levels(points: int, width: int) -> list[range]:
    """The nodes of each level, from the leaves up to below the root."""
    sizes = [-(-points // width)]
    while sizes[-1] > width:
        sizes.append(-(-sizes[-1] // width))
    levels, first = [], 0
    for size in reversed(sizes):
        first = width * first + 1
        levels.append(range(first, first + size))
    return levels[::-1]


def node_moments(engine: Engine, index: Index) -> Array:
    """Of each node's points, about the low corner of its box."""
    levels = node_levels(len(index.rows), engine.search.width)
    moments = engine.empty((levels[0].stop, MOMENTS), np.float64)
    for nodes in levels:
        engine.jobs.sum_moments(index, nodes, moments)
    return moments


def index_by_place(engine: Engine, ordered: Array) -> Index:
    """Of points that are in a good order already."""
    return make_index(engine, ordered, namespace(ordered).arange(len(ordered), dtype=np.int32))
