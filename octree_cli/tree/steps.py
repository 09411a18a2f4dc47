"""From points to a tree: the linear octree of Xu and Liu (2013), after Zhou et al. (2011)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from octree_cli.engines.base import Engine, gathered
from octree_cli.engines.nodes import LEAD, Nodes, Splits
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.limits import MAX_DEPTH, MAX_DEPTH_OF_SHORT_KEYS
from octree_cli.space.adjacency import COLUMNS
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import Cube, key_dtype
from octree_cli.tree.arrays import Tree
from octree_cli.tree.cube import Piece, cube_for
from octree_cli.tree.options import Options
from octree_cli.tree.sizing import Size, fitting_depth, level_offsets, room_for


def make_tree(engine: Engine, points: Array, options: Options) -> Tree:
    depth, cube, keys, point_index = _sort(engine, points, options)

    with engine.gathering(points, point_index) as sorted_points:
        splits = engine.count_splits(keys, depth, options.leaf_size)
        offsets = level_offsets(splits.per_level)
        size = Size(len(keys), 3 * points.itemsize, offsets, options.neighbours)
        with room_for(size, engine, options.disk):
            nodes, neighbours = make_nodes(
                engine, keys, depth, options.leaf_size, splits, options.neighbours
            )

    return Tree(
        depth=depth,
        leaf_size=options.leaf_size,
        input_rows=len(points),
        origin=np.array(cube.origin),
        size=cube.size,
        level_offsets=np.array(offsets, np.int64),
        points=sorted_points,
        point_index=point_index,
        neighbours=neighbours,
        **nodes._asdict(),
        verified=True,
    )


def _sort(engine: Engine, points: Array, options: Options) -> tuple[int, Cube, Array, Array]:
    """The tree's depth and cube, and the sorted keys and rows of the finite points."""

    def cube_of(bounds: Bounds) -> Cube:
        whole = Piece(0, bounds.not_empty(len(points)), lambda: points)
        return cube_for([whole], options, points.dtype)

    if (depth := options.fixed_depth) and not options.cube:
        return depth, *engine.sort_in_bounds(points, depth, cube_of)
    cube = cube_of(bounds := engine.bounds(points))
    sort = partial(engine.sort_by_key, points, bounds.finite, cube)
    depth = options.depth_in(cube)
    depth, keys, rows = (depth, *sort(depth)) if depth else _fit_depth(engine, sort)
    return depth, cube, keys, rows


def sorted_points(
    engine: Engine, points: Array, finite: int, cube: Cube, depth: int
) -> tuple[Array, Array, Array]:
    """The keys, rows and coordinates of the finite points, in the tree's order."""
    keys, rows = engine.sort_by_key(points, finite, cube, depth)
    return keys, rows, gathered(engine, points, rows)


def make_nodes(
    engine: Engine, keys: Array, depth: int, leaf_size: int, splits: Splits, links: bool = False
) -> tuple[Nodes, Array | None]:
    """The node arrays, and with `links` the neighbour table."""
    count = 1 + 8 * sum(splits.per_level)
    nodes = engine.empty_nodes(count, key_dtype(depth))
    notes = engine.emit_nodes(keys, depth, leaf_size, splits, nodes)
    if not links:
        return nodes, None
    neighbours = engine.empty((LEAD + count, COLUMNS), np.int32)[LEAD:]
    engine.link(nodes, notes, level_offsets(splits.per_level), neighbours)
    return nodes, neighbours


def _fit_depth(
    engine: Engine, sort: Callable[[int], tuple[Array, Array]], depth: int = MAX_DEPTH_OF_SHORT_KEYS
) -> tuple[int, Array, Array]:
    """The default depth, and the keys and rows sorted at that depth.

    A sort at one depth tells the number of nodes at every depth up to the next.
    """
    keys, rows = sort(depth)
    points, splits = len(keys), engine.count_splits(keys, depth, 0).per_level
    if depth < MAX_DEPTH and fitting_depth(level_offsets(splits), points) == depth:
        splits.append(1 + int(namespace(keys).count_nonzero(keys[1:] != keys[:-1])))
    if (fitting := fitting_depth(level_offsets(splits), points)) == depth:
        return depth, keys, rows
    del keys, rows
    if fitting < depth:
        return fitting, *sort(fitting)
    while len(splits) < MAX_DEPTH:  # a guess: each level grows as the last did
        splits.append(splits[-1] ** 2 // splits[-2])
    return _fit_depth(engine, sort, fitting_depth(level_offsets(splits), points))
