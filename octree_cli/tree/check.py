"""Verifies a tree that came from a file.

The points and their rows determine every other array. So the check puts the points back in the
input's order, builds the tree again on the CPU, and compares. No stored index is followed before
its range is known.
"""

from weakref import WeakSet

import numpy as np

from octree_cli.engines import choice
from octree_cli.runtime import memory, parallel
from octree_cli.runtime.arrays import Array, namespace, on_gpu, on_its_device
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import put_rows
from octree_cli.runtime.limits import require_indexable
from octree_cli.space.bounds import Bounds, host_bounds
from octree_cli.tree.arrays import Tree
from octree_cli.tree.builder import build_on
from octree_cli.tree.fields import restored
from octree_cli.tree.file import StoredTree
from octree_cli.tree.options import Options

_with_checked_points: WeakSet[Tree] = WeakSet()


def verify_file(tree: StoredTree) -> None:
    """Raise DataError unless every checksum and every invariant holds."""
    tree.archive.verify_checksums()
    verify(tree)
    verify_fields(tree)


def verify(tree: Tree) -> None:
    """Raise DataError unless every invariant of `arrays.py` holds."""
    options = Options(tree.depth, tree.leaf_size, tree.has_neighbours, cube=tree.cube)
    rebuilt = build_on(choice.cpu_engine(), input_points(tree), options)
    for name in ("level_offsets", *rebuilt.large_arrays(), "level_stats"):
        compare(name, getattr(tree, name), getattr(rebuilt, name))


def verify_fields(tree: Tree) -> None:
    """Raise DataError unless the fields have the right shapes, and fit their description."""
    restored(tree, tree.points[:1], lambda values: values[:1])


def verify_points(tree: Tree) -> None:
    """Raise DataError unless the points are finite and each has a row of its own."""
    if tree.verified or tree in _with_checked_points:
        return
    rows, points = tree.point_index[:], tree.points[:]
    verify_rows(tree, rows)
    verify_cube(tree, host_bounds(points))
    memory.require(tree.input_rows, "checking the tree")
    named = np.zeros(tree.input_rows, np.bool_)
    named[rows] = True
    if np.count_nonzero(named) != len(rows):
        raise DataError("damaged: point_index names a row twice")
    _with_checked_points.add(tree)


def verify_rows(tree: Tree, rows: Array) -> None:
    if not len(rows) or rows.min() < 0 or rows.max() >= tree.input_rows:
        raise DataError("damaged: point_index names rows that the input did not have")


def verify_cube(tree: Tree, of_points: Bounds) -> None:
    low, high, finite = of_points
    is_inside = tree.cube.contains(np.array([low, high])).all()
    if finite != len(tree.points) or not is_inside:
        raise DataError("damaged: the cube does not fit the points")


def input_points(tree: Tree) -> Array:
    """The points in the input's order, with NaN in the rows that were dropped."""
    require_indexable(tree.input_rows)
    if not on_gpu(tree.points):
        size = tree.input_rows * 3 * tree.points.dtype.itemsize
        memory.require(size, "putting the points in order")
    verify_points(tree)
    points = tree.points[:]
    with on_its_device(points):
        cloud = namespace(points).full((tree.input_rows, 3), np.nan, points.dtype)
        put_rows(cloud, tree.point_index[:], points)
    return cloud


def compare(name: str, stored: Array, expected: Array) -> None:
    def first_difference(block: slice) -> int | None:
        differs = stored[block] != expected[block]
        return block.start + int(np.argwhere(differs)[0, 0]) if differs.any() else None

    for row in parallel.each(first_difference, parallel.blocks(len(expected))):
        if row is not None:
            raise DataError(
                f"damaged: {name}[{row}] is {stored[row].tolist()}, and the points give "
                f"{expected[row].tolist()}"
            )
