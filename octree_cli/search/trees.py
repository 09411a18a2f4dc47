"""The searcher of each tree, and searches as Python callers see them."""

import threading
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from octree_cli.arrays import Array, as_queries, moved_to, where_it_lives
from octree_cli.bounds import Bounds
from octree_cli.check import verify_points
from octree_cli.errors import DataError
from octree_cli.search.kinds import Ball, Nearest, Neighbourhoods
from octree_cli.search.order import CROWD
from octree_cli.search.searcher import Cloud, Searcher
from octree_cli.tree import Tree

# Kept beside the trees, so that a tree can still be copied and pickled.
_searchers: WeakKeyDictionary[Tree, Searcher] = WeakKeyDictionary()
_lock = threading.Lock()


def searcher_of(tree: Tree) -> Searcher:
    with _lock:
        if tree not in _searchers:
            _searchers[tree] = Searcher(_cloud_of(tree))
        return _searchers[tree]


def _cloud_of(tree: Tree) -> Cloud:
    verify_points(tree)
    cube = Bounds(tree.origin.tolist(), (tree.origin + tree.size).tolist(), len(tree.points))
    bounds = cube if _fullest_cell(tree) <= CROWD else None
    return Cloud(tree.points, tree.point_index, tree.input_rows, ordered_within=bounds)


def _fullest_cell(tree: Tree) -> int:
    """No cell at the tree's depth has more points than this."""
    deepest = tree.point_count[int(tree.level_offsets[-2]) :]
    with where_it_lives(deepest):
        return max(tree.leaf_size, int(deepest.max()) if len(deepest) else 0)


def knn(tree: Tree, queries: Any, k: int, exclude_self: bool) -> tuple[Array, Array]:
    (distances, indices), single = _search(
        tree, Nearest(k, exclude_self).table, queries, exclude_self
    )
    return (distances[0], indices[0]) if single else (distances, indices)


def radius(
    tree: Tree, queries: Any, r: float | None, count: bool, most: int | None, exclude_self: bool
) -> Neighbourhoods | Array:
    if r is None:
        raise DataError("give the radius, r")
    ball = Ball(float(r), most, exclude_self)
    if not count:
        return Neighbourhoods(*_search(tree, ball.lists, queries, exclude_self)[0])
    (counts,), single = _search(tree, lambda *job: [ball.counts(*job)], queries, exclude_self)
    return counts[0] if single else counts


def _search(
    tree: Tree, search: Callable[..., Iterable[Array]], queries: Any, exclude_self: bool
) -> tuple[list[Array], bool]:
    """The arrays, where the queries live, and whether those were a single position."""
    if exclude_self and queries is not None:
        raise DataError("exclude_self is for searches without queries")
    points, single = (None, False) if queries is None else as_queries(queries)
    found = searcher_of(tree).run(search, points, tree.device)
    return [moved_to(array, tree.points if points is None else points) for array in found], single
