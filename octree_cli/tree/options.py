"""The options of a build."""

import operator
from dataclasses import dataclass
from typing import Any, Self

from octree_cli.runtime.checks import at_most_one, require_count, require_size
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.morton import Cube
from octree_cli.tree.sizing import NO_DISK, Disk


@dataclass(frozen=True)
class Options:
    depth: int | None = None
    leaf_size: int = 0
    neighbours: bool = True
    cell_size: float | None = None
    cube: Cube | None = None  # one that holds every point, in place of the smallest
    disk: Disk = NO_DISK  # where the tree will be written

    def __post_init__(self) -> None:
        require_count("depth", self.depth, 1, MAX_DEPTH)
        require_count("leaf_size", self.leaf_size, 0)
        require_size("cell_size", self.cell_size)
        at_most_one(depth=self.depth, cell_size=self.cell_size)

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
        """The tree's depth, or None if it is to be fitted to the points."""
        if self.cell_size:
            return cube.level_of(self.cell_size)
        return self.depth or (MAX_DEPTH if self.leaf_size else None)
