"""What an engine supplies for building many trees at once. The steps are in `tree.forest`."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.nodes import Nodes
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.bounds import Bounds

# The trees of a forest share each array. A table on the host has one such record for each tree,
# and the steps fill it as they go. The values in the arrays count from each tree's own start.
TREE = np.dtype(
    [
        ("origin", "f8", 3),
        ("size", "f8"),
        ("first_row", "i4"),  # in the joined clouds
        ("rows", "i4"),
        ("first_point", "i4"),  # in the sorted keys and points
        ("points", "i4"),
        ("depth", "i4"),
        ("first_node", "i4"),  # the root; siblings start at multiples of 8
        ("nodes", "i4"),
        ("level_offsets", "i4", MAX_DEPTH + 2),  # those past the depth equal `nodes`
    ]
)
Table = NDArray[np.void]


class ForestSplits(NamedTuple):
    """As `Splits`, for each tree."""

    per_level: NDArray[np.integer[Any]]  # (trees, MAX_DEPTH)
    before_span: Any


class ForestKernels(Protocol):
    """Each method does for all trees what `Engine` does for one."""

    def bounds(self, points: Array, trees: Table) -> list[Bounds]: ...

    def sort(self, points: Array, trees: Table) -> tuple[Array, Array, Array]:
        """The sorted keys, rows and points. The keys have the type of the deepest tree's."""

    def count_splits(self, keys: Array, trees: Table, leaf_size: int) -> ForestSplits: ...

    def emit_nodes(
        self, keys: Array, trees: Table, leaf_size: int, splits: ForestSplits, nodes: Nodes
    ) -> None: ...

    def link(self, trees: Table, nodes: Nodes, neighbours: Array) -> None: ...


def part_of(tree: np.void, unit: str) -> slice:
    """Where a tree's "row"s, "point"s or "node"s are."""
    first = int(tree[f"first_{unit}"])
    return slice(first, first + int(tree[f"{unit}s"]))
