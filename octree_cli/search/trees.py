"""A tree's points as the targets of a search."""

from itertools import pairwise

from octree_cli.runtime.arrays import on_its_device
from octree_cli.search.order import CROWD
from octree_cli.search.searcher import Targets
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import verify_points

_MANY_NODES = 1 << 14


def targets_of(tree: Tree) -> Targets:
    """The tree's own order is kept where it is good enough for the index."""
    verify_points(tree)
    keeps_order = not _fills_a_volume(tree) and _fullest_cell(tree) <= CROWD
    bounds = tree.cube_bounds if keeps_order else None
    return Targets(tree.points, tree.point_index, tree.input_rows, ordered_within=bounds)


def _fills_a_volume(tree: Tree) -> bool:
    """There, the jumps of Morton order cost a search more than a sort along the Hilbert curve."""
    sizes = [stop - start for start, stop in pairwise(tree.level_offsets.tolist())]
    return any(size >= _MANY_NODES and below > 6 * size for size, below in pairwise(sizes))


def _fullest_cell(tree: Tree) -> int:
    """No cell at the tree's depth has more points than this."""
    first, end = tree.level_offsets[-2:].tolist()
    if first == end:
        return tree.leaf_size
    with on_its_device(deepest := tree.point_count[first:]):
        return max(tree.leaf_size, int(deepest.max()))
