"""Finding neighbours in a level of `Families`, inside kernels."""

import numpy as np

from octree_cli.engines.cpu.vectors import Pointer
from octree_cli.runtime.jit import helper
from octree_cli.space.adjacency import CHILD_TABLE, COLUMNS, PARENT_TABLE

STRIDES = 9, 3, 1  # between the columns of neighbours along x, y and z

_UNCLE, _OCTANT = PARENT_TABLE.flatten(), CHILD_TABLE.flatten()


@helper
def corner_offset(corner: int) -> int:
    """How many columns after a node's own lies its neighbour at a corner of its cell."""
    return 9 * (corner >> 2) + 3 * (corner >> 1 & 1) + (corner & 1)


@helper
def neighbour(cousins: Pointer, first: int, node: int, column: int) -> int:
    """As an index in the level. For a leaf of the level above, it is negative."""
    entry = np.uint64(COLUMNS * (node & 7) + column)
    cousin: int = cousins[COLUMNS * (node >> 3) + _UNCLE[entry]] - first
    return cousin + (_OCTANT[entry] if cousin >= 0 else 0)
