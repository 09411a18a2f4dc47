"""The kernel for the 27-neighbour table."""

import numpy as np

from octree_cli.engines.cpu.vectors import WIDTH, scratch
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel
from octree_cli.space.adjacency import CHILD_TABLE, COLUMNS, PARENT_TABLE

# As globals, the tables are constants to the compiler, which turns the lookups into shuffles.
_UNCLE, _OCTANT = PARENT_TABLE.flatten(), CHILD_TABLE.flatten()


@kernel
def link_families(start: int, stop: int, parent: Array, first_child: Array, flat: Array) -> None:
    """Fill the rows of nodes `start` to `stop`, whole groups of siblings, in the flat table.

    `x | y >> 31` is -1 where y is -1 and x elsewhere, without a branch that would mispredict.
    """
    cousins = scratch(COLUMNS // WIDTH + 1, np.int32)
    for node in range(start, stop, 8):
        row = parent[node] * COLUMNS
        for column in range(COLUMNS):
            uncle = flat[np.uint64(row + column)]
            cousins[column] = first_child[np.uint64(max(uncle, 0))] | uncle >> 31
        for entry in range(8 * COLUMNS):
            first = cousins[_UNCLE[entry]]
            flat[np.uint64(node * COLUMNS + entry)] = (first + _OCTANT[entry]) | first >> 31
