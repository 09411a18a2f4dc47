"""The searcher of each tree, and searches as Python callers see them."""

import threading
from collections.abc import Iterable
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np

from octree_cli.arrays import Array, as_points, as_queries, moved_to, where_it_lives
from octree_cli.check import verify_points
from octree_cli.errors import DataError
from octree_cli.search.kinds import Ball, Nearest, Neighbourhoods
from octree_cli.search.order import CROWD
from octree_cli.search.searcher import Cloud, Searcher
from octree_cli.search.shards import ShardSearcher
from octree_cli.sharded.tree import ShardedTree
from octree_cli.tree import Tree

_MANY_NODES = 1 << 14

# Kept beside the trees, so that a tree can still be copied and pickled.
_searchers: WeakKeyDictionary[Tree, Searcher | ShardSearcher] = WeakKeyDictionary()
_lock = threading.Lock()


def searcher_of(cloud: Any) -> Searcher | ShardSearcher:
    """For a tree or an array of points."""
    if not isinstance(cloud, Tree):
        return Searcher(Cloud(as_points(cloud)))
    with _lock:
        if cloud not in _searchers:
            _searchers[cloud] = (
                ShardSearcher(proxy(cloud))
                if isinstance(cloud, ShardedTree)
                else Searcher(_cloud_of(cloud))
            )
        return _searchers[cloud]


def _cloud_of(tree: Tree) -> Cloud:
    verify_points(tree)
    keeps_order = not _fills_a_volume(tree) and _fullest_cell(tree) <= CROWD
    bounds = tree.cube_bounds if keeps_order else None
    return Cloud(tree.points, tree.point_index, tree.input_rows, ordered_within=bounds)


def _fills_a_volume(tree: Tree) -> bool:
    """There, the jumps of Morton order cost a search more than a sort along the Hilbert curve."""
    sizes = np.diff(tree.level_offsets).tolist()
    return any(size >= _MANY_NODES and below > 6 * size for size, below in pairwise(sizes))


def _fullest_cell(tree: Tree) -> int:
    """No cell at the tree's depth has more points than this."""
    deepest = tree.point_count[int(tree.level_offsets[-2]) :]
    with where_it_lives(deepest):
        return max(tree.leaf_size, int(deepest.max()) if len(deepest) else 0)


def knn(tree: Tree, queries: Any, k: int, exclude_self: bool) -> tuple[Array, Array]:
    kind = Nearest(k, exclude_self)
    points, single = _queries(queries, exclude_self)
    found = searcher_of(tree).nearest(kind, points, tree.device)
    distances, indices = _delivered(found, tree, points)
    return (distances[0], indices[0]) if single else (distances, indices)


def radius(
    tree: Tree, queries: Any, r: float | None, count: bool, most: int | None, exclude_self: bool
) -> Neighbourhoods | Array:
    if r is None:
        raise DataError("give the radius, r")
    ball = Ball(float(r), most, exclude_self)
    points, single = _queries(queries, exclude_self)
    if not count:
        found = searcher_of(tree).lists(ball, points, tree.device)
        return Neighbourhoods(*_delivered(found, tree, points))
    (counts,) = _delivered([searcher_of(tree).counts(ball, points, tree.device)], tree, points)
    return counts[0] if single else counts


def _queries(queries: Any, exclude_self: bool) -> tuple[Array | None, bool]:
    """And whether they were a single position."""
    if exclude_self and queries is not None:
        raise DataError("exclude_self is for searches without queries")
    return (None, False) if queries is None else as_queries(queries)


def _delivered(arrays: Iterable[Array], tree: Tree, queries: Array | None) -> list[Array]:
    return [moved_to(array, tree.points if queries is None else queries) for array in arrays]
