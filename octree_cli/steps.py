"""From points to a tree: the linear octree of Xu and Liu (2013), after Zhou et al. (2011)."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.adjacency import COLUMNS
from octree_cli.arrays import Array, namespace
from octree_cli.bounds import cloud_bounds
from octree_cli.engines.base import Engine, Nodes, Splits
from octree_cli.errors import DataError
from octree_cli.limits import MAX_DEPTH, MAX_DEPTH_OF_SHORT_KEYS, require_count
from octree_cli.morton import Cube, key_dtype
from octree_cli.sizing import NO_DISK, Disk, Size, fitting_depth, level_offsets
from octree_cli.tree import Tree


@dataclass(frozen=True)
class Options:
    depth: int | None = None
    leaf_size: int = 0
    neighbours: bool = True
    cell_size: float | None = None
    cube: Cube | None = None  # one that holds every point, in place of the smallest
    disk: Disk = NO_DISK  # where the tree will be written

    def __post_init__(self) -> None:
        if self.depth is not None:
            require_count("depth", self.depth, 1, MAX_DEPTH)
        require_count("leaf_size", self.leaf_size, 0)
        if self.cell_size is not None and self.depth is not None:
            raise DataError("cell_size sets the depth, so give only one of them")

    @classmethod
    def of(cls, depth: Any, leaf_size: Any, neighbours: Any, cell_size: Any) -> Self:
        """From a caller's arguments, which may be NumPy's numbers."""
        return cls(
            None if depth is None else operator.index(depth),
            operator.index(leaf_size),
            bool(neighbours),
            None if cell_size is None else float(cell_size),
        )

    def depth_in(self, cube: Cube) -> int | None:
        """None where the depth is to be fitted to the points."""
        if self.cell_size:
            return cube.level_of(self.cell_size)
        return self.depth or (MAX_DEPTH if self.leaf_size else None)


def make_tree(
    engine: Engine,
    points: Array,
    options: Options,
    approve: Callable[[Size], None],
    lap: Callable[[str], None],
) -> Tree:
    """`approve` sees the tree's size before its nodes are allocated; `lap` hears of each stage."""
    low, high, finite = cloud_bounds(engine, points)
    cube = options.cube or Cube.around(low, high, options.cell_size)
    lap("bounds")

    sort = partial(engine.sort_by_key, points, finite, cube)
    depth = options.depth_in(cube)
    depth, keys, point_index = (depth, *sort(depth)) if depth else _fit_depth(engine, sort)
    lap("keys and sort")

    with engine.gathering(points, point_index) as sorted_points:
        lap("gather points")

        splits = engine.count_splits(keys, depth, options.leaf_size)
        offsets = level_offsets(splits.per_level)
        approve(Size(finite, 3 * points.itemsize, offsets, options.neighbours))
        lap("count nodes")

        nodes = make_nodes(engine, keys, depth, options.leaf_size, splits)
        lap("node arrays")

        neighbours = None
        if options.neighbours:
            neighbours = _per_node(engine, offsets[-1], np.int32, COLUMNS)
            engine.link_root(neighbours)
            for level in filter(None, (range(*ends) for ends in pairwise(offsets[1:]))):
                engine.link_level(nodes, level, neighbours)
            lap("neighbours")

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


def sorted_points(
    engine: Engine, points: Array, finite: int, cube: Cube, depth: int
) -> tuple[Array, Array, Array]:
    """The keys, rows and coordinates of the finite points, in the tree's order."""
    keys, rows = engine.sort_by_key(points, finite, cube, depth)
    with engine.gathering(points, rows) as ordered:
        return keys, rows, ordered


def make_nodes(engine: Engine, keys: Array, depth: int, leaf_size: int, splits: Splits) -> Nodes:
    count = 1 + 8 * sum(splits.per_level)
    dtypes = key_dtype(depth), np.int32, np.int32, np.int32, np.int32
    nodes = Nodes(*(_per_node(engine, count, dtype) for dtype in dtypes))
    engine.emit_nodes(keys, depth, leaf_size, splits, nodes)
    return nodes


def _per_node(engine: Engine, count: int, dtype: DTypeLike, *columns: int) -> Array:
    # Siblings start at node 1; with 31 rows before node 0 they start on a cache line.
    return engine.empty((31 + count, *columns), dtype)[31:]


def _fit_depth(
    engine: Engine, sort: Callable[[int], tuple[Array, Array]], depth: int = MAX_DEPTH_OF_SHORT_KEYS
) -> tuple[int, Array, Array]:
    """The default depth, and `sort` at it. A sort at one depth counts the trees to the next."""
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
