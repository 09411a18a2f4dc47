"""Questions about nodes, answered from a few entries of a tree.

The tree may come from a damaged file, so every index is checked before it is used.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, on_gpu
from octree_cli.runtime.errors import DataError
from octree_cli.space import morton
from octree_cli.space.adjacency import ROOT_ROW, SELF, rows_of_children
from octree_cli.tree.arrays import Tree

Indices = NDArray[np.integer[Any]]


def require_node(tree: Tree, node: int) -> int:
    if not 0 <= node < tree.node_count:
        raise DataError(f"there is no node {node}; nodes are 0 to {tree.node_count - 1}")
    return node


def levels(tree: Tree, nodes: Indices) -> Indices:
    return np.searchsorted(tree.level_offsets, nodes, side="right") - 1


def boxes(tree: Tree, nodes: Indices) -> NDArray[np.float64]:
    """(k, 2, 3): each node's low and high corner."""
    low = morton.decode(tree.keys[nodes])
    edge = 1 << (tree.depth - levels(tree, nodes))
    corners = np.stack([low, low + edge[:, None]], axis=1)
    return np.asarray(tree.origin + corners / 2**tree.depth * tree.size)


def neighbour_rows(tree: Tree, nodes: Indices) -> Indices:
    """The nodes' neighbour rows. They are derived from the root down, so no table is needed."""
    keys, own_levels = tree.keys[nodes].astype(np.int64), levels(tree, nodes)
    rows = np.tile(ROOT_ROW.astype(np.int64), (len(nodes), 1))
    for level in range(own_levels.max(initial=0)):
        deeper = own_levels > level
        cousins = first_children(tree, rows[deeper], level)
        rows[deeper] = rows_of_children(cousins, _octants(tree, keys[deeper], level))
    if (rows[:, SELF] != nodes).any():
        raise _damaged("a node's key does not lead to it")
    return rows


def locate(tree: Tree, positions: Array) -> Array:
    """The leaf that holds each position, or -1 outside the cube. On the tree's device."""
    if on_gpu(positions):
        from octree_cli.engines.gpu import places

        return places.locate(positions, tree.cube, tree.depth, tree.first_child)
    leaves = np.empty(len(positions), tree.first_child.dtype)

    def descend(block: slice) -> None:
        keys = morton.encode(tree.cube.cells(positions[block], tree.depth))
        found = path = tree.cube.contains(positions[block]).astype(leaves.dtype) - 1
        for level in range(np.count_nonzero(np.diff(tree.level_offsets)) - 1):
            first = first_children(tree, path, level)
            path = np.where(first < 0, -1, first + _octants(tree, keys, level).astype(first.dtype))
            found = np.maximum(found, path)
        leaves[block] = found

    parallel.each(descend, parallel.blocks(len(positions)))
    return leaves


def point_ranges(tree: Tree, nodes: Indices) -> tuple[Indices, Indices]:
    """Where the nodes' points start in `points` and `point_index`, and how many they are."""
    firsts, counts = tree.first_point[nodes].astype(np.int64), tree.point_count[nodes]
    wrong = (firsts < 0) | (counts < 0) | (firsts + counts > len(tree.points))
    if wrong.any():
        raise _damaged(f"the points of node {nodes[wrong][0]} are out of range")
    return firsts, counts


def _octants(tree: Tree, keys: Indices, level: int) -> Indices:
    return keys >> 3 * (tree.depth - level - 1) & 7


def first_children(tree: Tree, nodes: Indices, level: int) -> Indices:
    """The `first_child` of nodes of one level, and -1 for a node of -1."""
    first: Indices = np.where(nodes < 0, -1, tree.first_child.take(nodes))
    if tree.verified:
        return first
    start, stop = tree.level_offsets[level + 1 : level + 3].tolist()
    if ((first != -1) & ((first < start) | (first >= stop) | (first % 8 != 1))).any():
        raise _damaged(f"a child of level {level} is out of range")
    return first


def _damaged(cause: str) -> DataError:
    return DataError(f"the tree is damaged: {cause}")
