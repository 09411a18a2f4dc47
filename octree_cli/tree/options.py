"""The options of a build."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Self

from octree_cli.runtime.checks import at_most_one, refusal, require_count, require_size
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
        if self.cell_size is not None:
            require_size("cell_size", self.cell_size)
            at_most_one(depth=self.depth, cell_size=self.cell_size)
        if self.cube:
            self._check_cube(self.cube)

    @classmethod
    def of(
        cls, depth: Any, leaf_size: Any, neighbours: Any, cell_size: Any, cube: Any = None
    ) -> Self:
        """From a caller's arguments, which may be NumPy's numbers."""
        return cls(
            None if depth is None else operator.index(depth),
            operator.index(leaf_size),
            bool(neighbours),
            None if cell_size is None else float(cell_size),
            None if cube is None else _as_cube(cube),
        )

    @property
    def fixed_depth(self) -> int | None:
        """The tree's depth, unless it depends on the points or the cube."""
        return self.depth or (MAX_DEPTH if self.leaf_size and not self.cell_size else None)

    def depth_in(self, cube: Cube) -> int | None:
        """The tree's depth, or None if it is to be fitted to the points."""
        return cube.level_of(self.cell_size) if self.cell_size else self.fixed_depth

    def _check_cube(self, cube: Cube) -> None:
        if not (all(map(math.isfinite, cube.origin)) and 0 < cube.size < math.inf):
            raise refusal("cube", "a finite corner and a positive size", tuple(cube))
        if self.cell_size and not any(
            math.isclose(cube.cell_size(level), self.cell_size) for level in range(1, MAX_DEPTH + 1)
        ):
            expected = f"the cube's size, {cube.size:g}, halved 1 to {MAX_DEPTH} times"
            raise refusal("cell_size", expected, self.cell_size)


def _as_cube(given: Any) -> Cube:
    try:
        (x, y, z), size = given
        return Cube((float(x) + 0.0, float(y) + 0.0, float(z) + 0.0), float(size))
    except TypeError, ValueError:
        raise refusal("cube", "(origin, size), with three numbers in origin", given) from None
