"""Cells as boxes to be drawn."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.space.morton import OCTANTS
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree

# Between corners, which are numbered like children.
EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit], np.int32)


class Role(IntEnum):
    PLAIN, NEIGHBOUR, CHOSEN = range(3)


COLOURS = {Role.PLAIN: (70, 80, 95), Role.NEIGHBOUR: (245, 140, 20), Role.CHOSEN: (215, 25, 55)}


class Wireframe(NamedTuple):
    nodes: NDArray[np.int64]
    roles: NDArray[np.int64]
    corners: NDArray[np.float64]  # (nodes, 8, 3)

    @classmethod
    def of(cls, tree: Tree, nodes: NDArray[np.int64], chosen: int | None) -> Self:
        """The boxes of `nodes`, and of a `chosen` node and its neighbours, empty or not."""
        around = nodes[:0]
        if chosen is not None:
            (around,) = lookup.neighbour_rows(tree, np.array([chosen]))
        nodes = np.union1d(nodes, around[around >= 0])
        roles = np.where(nodes == chosen, Role.CHOSEN, np.isin(nodes, around) * Role.NEIGHBOUR)
        return cls(nodes, roles, lookup.boxes(tree, nodes)[:, OCTANTS, np.arange(3)])
