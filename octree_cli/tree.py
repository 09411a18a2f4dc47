"""The tree.

Invariants, which `check.verify` tests:

- Points are in order of their keys; equal keys keep the input's order.
- Node 0 is the root; then nodes go level by level, by ascending key.
- A node above `depth` with more than `leaf_size` points has exactly 8 children, empty ones
  included, which follow each other and share out its points. Any other node has none.
- A node's key is that of its lowest cell. An empty node starts where its points would.
- Row i of `neighbours` holds the nodes of i's level around it, or -1; see `adjacency`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.arrays import Array, as_array, as_queries, host_blocks, moved_to, to_host
from octree_cli.bounds import Bounds
from octree_cli.errors import StrPath
from octree_cli.morton import Cube

LARGE_ARRAYS = (
    "points",
    "point_index",
    "keys",
    "first_point",
    "point_count",
    "parent",
    "first_child",
    "neighbours",
)


@dataclass(eq=False, repr=False)
class Tree:
    """A linear octree of n points and m nodes. The large arrays are all NumPy or all CuPy."""

    depth: int
    leaf_size: int
    input_rows: int  # n, and the rows that were dropped as not finite
    origin: NDArray[np.float64]
    size: float
    level_offsets: NDArray[np.int64]  # level l is nodes level_offsets[l] to level_offsets[l + 1]

    points: Array  # (n, 3), sorted
    point_index: Array  # (n,) each point's row in the input
    keys: Array  # (m,) and so are the next four
    first_point: Array
    point_count: Array
    parent: Array  # -1 at the root
    first_child: Array  # -1 in a leaf
    neighbours: Array | None  # (m, 27)

    device: str = "auto"  # where searches run
    verified: bool = False  # whether the arrays are known to keep the invariants

    def __repr__(self) -> str:
        points = self.level_stats[0, 1]
        return f"<Tree of depth {self.depth}: {points:,} points, {self.node_count:,} nodes>"

    @property
    def cube(self) -> Cube:
        return Cube(tuple(self.origin.tolist()), self.size)

    @property
    def cube_bounds(self) -> Bounds:
        return Bounds(self.origin.tolist(), (self.origin + self.size).tolist(), len(self.points))

    @property
    def node_count(self) -> int:
        return int(self.level_offsets[-1])

    @property
    def has_neighbours(self) -> bool:
        return self.neighbours is not None

    @cached_property
    def level_stats(self) -> NDArray[np.int64]:
        """For each level: its occupied nodes, their points, and the most points in one."""
        return level_stats(self.point_count, self.level_offsets)

    def summary(self) -> dict[str, Any]:
        points = int(self.level_stats[0, 1])
        return {
            "points": points,
            "dropped": self.input_rows - points,
            "depth": self.depth,
            "cell_size": self.cube.cell_size(self.depth),
            "nodes": self.node_count,
        }

    def large_arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in LARGE_ARRAYS}
        return {name: array for name, array in arrays.items() if array is not None}

    def to_host(self) -> "Tree":
        """The same tree in NumPy arrays; those that are NumPy already are shared."""
        if isinstance(self.points, np.ndarray):
            return self
        on_host: dict[str, Array] = {name: to_host(a) for name, a in self.large_arrays().items()}
        return replace(self, **on_host)

    def require_one_piece(self) -> None:
        """Raise DataError if the tree is sharded."""

    def knn(
        self, queries: Any = None, k: int = 1, *, exclude_self: bool = False
    ) -> tuple[Array, Array]:
        """The distances and input rows of each query's `k` nearest points, nearest first.

        Without queries, every row of the input is one, and finds itself first unless
        `exclude_self`. A place for which there is no neighbour holds infinity and -1.
        """
        from octree_cli.search import trees

        return trees.knn(self, queries, k, exclude_self)

    def radius(
        self,
        queries: Any = None,
        r: float | None = None,
        *,
        count: bool = False,
        max_neighbours: int | None = None,
        exclude_self: bool = False,
    ) -> Any:
        """The points within `r` of each query, nearest first: `(offsets, indices, distances)`.

        count: return only how many there are.
        max_neighbours: keep at most so many, the nearest.
        """
        from octree_cli.search import trees

        return trees.radius(self, queries, r, count, max_neighbours, exclude_self)

    def box(self, low: Any, high: Any) -> Array:
        """The input rows of the points between two corners, faces included, ascending."""
        from octree_cli.region import box_corners, rows_in_box

        return moved_to(rows_in_box(self, box_corners(low, high)), as_array(low))

    def locate(self, points: Any) -> Array:
        """The leaf, empty or not, that holds each position, or -1 outside the cube."""
        from octree_cli import lookup

        positions, single = as_queries(points)
        leaves = moved_to(lookup.locate(self, moved_to(positions, self.first_child)), positions)
        return leaves[0] if single else leaves

    def save(self, path: StrPath, *, compress: bool = False) -> None:
        """Write an .npz file, which appears whole or not at all."""
        from octree_cli.storage.treefile import save

        save(self, path, compress=compress)


def level_stats(point_count: Array, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    stats = np.zeros((len(offsets) - 1, 3), np.int64)
    for row, (start, stop) in zip(stats, pairwise(offsets.tolist()), strict=True):
        for counts in host_blocks(point_count[start:stop]):
            # A level's points fit the type of a count, and a sum that is not widened is vectorised.
            row[:2] += np.count_nonzero(counts), counts.sum(dtype=counts.dtype)
            row[2] = max(row[2], counts.max())
    return stats
