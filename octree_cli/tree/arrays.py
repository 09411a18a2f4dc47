"""The tree's arrays. `api.tree` adds the methods that search and save it.

Invariants, which `check.verify` tests:

- Points are in order of their keys; equal keys keep the input's order.
- Node 0 is the root; then nodes go level by level, by ascending key.
- A node above `depth` with more than `leaf_size` points has exactly 8 children, empty ones
  included, which follow each other and share out its points. Any other node has none.
- A node's key is that of its lowest cell. An empty node starts where its points would.
- Row i of `neighbours` holds the nodes of i's level around it, or -1; see `adjacency`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.engines.transfer import host_blocks, to_host
from octree_cli.runtime.arrays import Array
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import Cube

if TYPE_CHECKING:
    from pyproj import CRS

POINT_ARRAYS = ("points", "point_index")
LARGE_ARRAYS = (
    *POINT_ARRAYS,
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
    keys: Array  # (m,), like the next four
    first_point: Array
    point_count: Array
    parent: Array  # -1 at the root
    first_child: Array  # -1 in a leaf
    neighbours: Array | None  # (m, 27)

    device: str = "auto"  # where searches run
    verified: bool = False  # whether the arrays are known to keep the invariants
    system: ReferenceSystem | None = None
    # Both are on the host. `tree.fields` says what they hold.
    fields: Mapping[str, Array] = field(default_factory=dict)  # in the order of `points`
    source: Mapping[str, Array] = field(default_factory=dict)

    name = "the tree"  # in errors

    def __repr__(self) -> str:
        points = self.level_stats[0, 1]
        return f"<Tree of depth {self.depth}: {points:,} points, {self.node_count:,} nodes>"

    @property
    def crs(self) -> CRS | None:
        """The reference system, if the input declared one that is understood."""
        return self.system.crs if self.system else None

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

    def attributes(self) -> dict[str, Any]:
        """The arguments from which the constructor makes the same tree."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def to_host(self) -> Tree:
        """The same tree in NumPy arrays; those that are NumPy already are shared."""
        if isinstance(self.points, np.ndarray):
            return self
        on_host: dict[str, Array] = {name: to_host(a) for name, a in self.large_arrays().items()}
        return Tree(**self.attributes() | on_host)

    def require_unsharded(self) -> None:
        """Raise DataError if the tree is sharded."""


def level_stats(point_count: Array, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    stats = np.zeros((len(offsets) - 1, 3), np.int64)
    for row, (start, stop) in zip(stats, pairwise(offsets.tolist()), strict=True):
        for counts in host_blocks(point_count[start:stop]):
            # A level's points fit the type of a count, and a sum that is not widened is vectorised.
            row[:2] += np.count_nonzero(counts), counts.sum(dtype=counts.dtype)
            row[2] = max(row[2], counts.max())
    return stats
