"""The points of a tree that lie in a box."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.transfer import as_position
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, on_gpu
from octree_cli.runtime.checks import refusal
from octree_cli.runtime.indexing import joined_ranges
from octree_cli.space import morton
from octree_cli.space.bounds import is_inside
from octree_cli.space.rounding import likely_offsets, widened_box
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree

_FEW_POINTS = 128  # testing this many is quicker than descending to their node's children
_SMALL_TREE = 1 << 14
_LARGEST = np.finfo(np.float64).max


def rows_in_box(tree: Tree, corners: NDArray[np.float64]) -> Array:
    """The input rows of the points in a box, ascending."""
    corners = widened_box(corners, tree.points.dtype, tree_offsets(tree))
    if on_gpu(tree.points):
        from octree_cli.engines.gpu import places

        with tree.points.device:
            rows = places.rows_inside(tree.points, corners, tree.point_index, tree.input_rows)
            return rows.astype(np.int32)
    return np.sort(tree.point_index[places_in_box(tree, corners)])


def points_in_box(tree: Tree, corners: NDArray[np.float64]) -> Array:
    """The points in a box, in the input's order, of a tree on the host."""
    return tree.points.take(places_by_row(tree, corners), axis=0)


def places_by_row(tree: Tree, corners: NDArray[np.float64]) -> Array:
    """The indices in `tree.points` of what `points_in_box` gives."""
    places = places_in_box(tree, widened_box(corners, tree.points.dtype, tree_offsets(tree)))
    return places[np.argsort(tree.point_index[places])]


def tree_offsets(tree: Tree) -> NDArray[np.float64]:
    return likely_offsets(tree.origin[None])


def places_in_box(tree: Tree, corners: NDArray[np.float64]) -> Array:
    """The indices in `tree.points` of the points in a box. Only nodes that touch it are read."""
    if tree.verified and len(tree.points) <= _SMALL_TREE:
        return rows_inside(tree.points[:], corners)  # a test of all is quicker than the walk
    places, _ = joined_ranges(*ranges_touching(tree, corners))

    def test(block: slice) -> Array:
        return places[block][_inside(tree.points.take(places[block], axis=0), corners)]

    return np.concatenate([places[:0], *parallel.each(test, parallel.blocks(len(places)))])


def box_corners(low: Any, high: Any) -> NDArray[np.float64]:
    low, high = corners = np.array([as_position(c, "box") for c in (low, high)])
    if not (low <= high).all():
        raise refusal("box", "from low to high", f"{low.tolist()} to {high.tolist()}")
    return corners.clip(-_LARGEST, _LARGEST)  # so that no box holds a point at infinity


def rows_inside(points: Array, corners: NDArray[np.float64]) -> Array:
    """The sorted indices of the points inside the box."""
    if on_gpu(points):
        from octree_cli.engines.gpu import places

        return places.rows_inside(points, corners, None, len(points))

    def test(block: slice) -> Array:
        return block.start + np.flatnonzero(_inside(points[block], corners))

    return np.concatenate(
        [np.zeros(0, np.intp), *parallel.each(test, parallel.blocks(len(points)))]
    )


def _inside(points: NDArray[Any], corners: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whole columns are quicker to compare."""
    return np.asarray(is_inside(points.T.astype(np.float64, "C").T, corners))


def ranges_touching(tree: Tree, corners: NDArray[np.float64]) -> tuple[Array, Array]:
    """The first points and the sizes of nodes that hold all points of the box, and few others."""
    # The cell rule is monotonic, so a point in the box has a cell between those of its corners.
    low, high = tree.cube.cells(corners, tree.depth)
    nodes, cells = np.zeros(1, np.int64), np.zeros((1, 3), np.int64)
    taken = []
    for level in range(tree.depth + 1):
        edge = 1 << (tree.depth - level)
        touching = ((cells <= high) & (cells + edge > low)).all(axis=1)
        nodes, cells = nodes[touching], cells[touching]
        whole = ((cells >= low) & (cells + edge - 1 <= high)).all(axis=1)
        split = ~whole & (tree.point_count[nodes] > _FEW_POINTS) & (tree.first_child[nodes] >= 0)
        taken.append(nodes[~split])
        if not split.any():
            break
        nodes = (lookup.first_children(tree, nodes[split], level)[:, None] + np.arange(8)).ravel()
        cells = (cells[split, None] + morton.OCTANTS * (edge // 2)).reshape(-1, 3)
    firsts, counts = lookup.point_ranges(tree, np.concatenate(taken))
    return firsts[counts > 0], counts[counts > 0]
