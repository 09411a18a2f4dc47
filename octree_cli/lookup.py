"""Questions about single nodes, answered from a few entries of a tree on the host.

The tree may come from a damaged file, so every index is checked before it is used.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli import morton
from octree_cli.adjacency import ROOT_ROW, SELF, rows_of_children
from octree_cli.errors import DataError
from octree_cli.tree import Tree

Indices = NDArray[np.integer[Any]]


def require_node(tree: Tree, node: int) -> int:
    if not 0 <= node < tree.node_count:
        raise DataError(f"there is no node {node}; nodes are 0 to {tree.node_count - 1}")
    return node


def levels(tree: Tree, nodes: Indices) -> Indices:
    return np.searchsorted(tree.level_offsets, nodes, side="right") - 1


def boxes(tree: Tree, nodes: Indices) -> NDArray[np.float64]:
    """(k, 2, 3): each node's low and high corner."""
    low = morton.decode(tree.keys[nodes], tree.depth)
    edge = 1 << (tree.depth - levels(tree, nodes))
    corners = np.stack([low, low + edge[:, None]], axis=1)
    return np.asarray(tree.origin + corners / 2**tree.depth * tree.size)


def neighbour_rows(tree: Tree, nodes: Indices) -> Indices:
    """The nodes' rows of the neighbour table, derived from the root down, so it need not exist."""
    keys, own_levels = tree.keys[nodes].astype(np.int64), levels(tree, nodes)
    rows = np.tile(ROOT_ROW, (len(nodes), 1))
    for level in range(own_levels.max(initial=0)):
        deeper = own_levels > level
        first_children = _first_children(tree, rows[deeper], level)
        rows[deeper] = rows_of_children(first_children, _octants(tree, keys[deeper], level))
    if (rows[:, SELF] != nodes).any():
        raise _damaged("a node's key does not lead to it")
    return rows


def locate(tree: Tree, positions: NDArray[np.float64]) -> Indices:
    """The leaf that holds each position, or -1 outside the cube."""
    inside = tree.cube.contains(positions)
    cells = tree.cube.cells(np.where(inside[:, None], positions, tree.origin), tree.depth)
    keys = morton.encode(cells, tree.depth)
    leaves = path = np.where(inside, 0, -1)
    for level in range(tree.depth):
        first = _first_children(tree, path, level)
        path = np.where(first < 0, -1, first + _octants(tree, keys, level))
        leaves = np.maximum(leaves, path)
    return leaves


def point_range(tree: Tree, node: int) -> range:
    """Where a node's points are in `points` and `point_index`."""
    first, count = int(tree.first_point[node]), int(tree.point_count[node])
    if min(first, count) < 0 or first + count > len(tree.points):
        raise _damaged(f"the points of node {node} are out of range")
    return range(first, first + count)


def _octants(tree: Tree, keys: Indices, level: int) -> Indices:
    return keys >> 3 * (tree.depth - level - 1) & 7


def _first_children(tree: Tree, nodes: Indices, level: int) -> Indices:
    """`first_child` of nodes of one level; -1 stays -1."""
    first: Indices = np.where(nodes < 0, -1, tree.first_child[nodes.clip(0)])
    start, stop = tree.level_offsets[level + 1 : level + 3].tolist()
    if ((first != -1) & ((first < start) | (first >= stop) | (first % 8 != 1))).any():
        raise _damaged(f"a child of level {level} is out of range")
    return first


def _damaged(cause: str) -> DataError:
    return DataError(f"the tree is damaged: {cause}")
