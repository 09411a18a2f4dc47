"""The 27 neighbour columns, and the two tables that lead from a parent's row to its children's.

For child i of node p and column j, take `uncle = neighbours[p, PARENT_TABLE[i, j]]`. The
neighbour is `first_child[uncle] + CHILD_TABLE[i, j]`, or -1 if the uncle is absent or a leaf.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.space.morton import OCTANTS

COLUMNS = 27
SELF = 13

# Row j is the (dx, dy, dz) of column j.
OFFSETS = np.indices((3, 3, 3)).reshape(3, COLUMNS).T - 1

# Where each step from each child lands, in child-sized cells from the parent's corner: -1 to 2.
_LANDING = OCTANTS[:, None] + OFFSETS
PARENT_TABLE = ((_LANDING // 2 + 1) @ (9, 3, 1)).astype(np.uint8)
CHILD_TABLE = ((_LANDING % 2) @ (4, 2, 1)).astype(np.uint8)

ROOT_ROW = np.where(np.arange(COLUMNS) == SELF, 0, -1).astype(np.int32)


def rows_of_children(first_children: NDArray[Any], octants: NDArray[Any] | None = None) -> Any:
    """The neighbour rows of children, from the (k, 27) `first_child` of k parents' neighbours.

    The result is (k, 27) for one child of each parent, given by `octants`, or else (k, 8, 27).
    """
    first = np.where(first_children < 0, -8, first_children)  # so that no child reaches 0
    if octants is None:
        rows = first.take(PARENT_TABLE, axis=1) + CHILD_TABLE
    else:
        rows = np.take_along_axis(first, PARENT_TABLE[octants], axis=1) + CHILD_TABLE[octants]
    return np.maximum(rows, -1, out=rows)
