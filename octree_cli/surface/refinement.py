"""The tree that the solver works on, as in Zhou et al. (2011).

A node has children if it or one of its 27 neighbours has a child that the samples need. So every
node with children has all its neighbours, and leaves that touch differ by at most one level.

The root is four times as wide as the cube of the points, and wraps around. The function is held at
0 along that seam, so the kernels know no border, and every level set is closed.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.base import Engine
from octree_cli.engines.surfaces import ABSENT, Families, Occupied, Samples
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.space import morton
from octree_cli.space.adjacency import COLUMNS, OFFSETS
from octree_cli.space.morton import Cube

LEVELS_ABOVE = 2  # between the root and the cube of the points
FIRST_LEVEL = 3  # which has all its nodes


class Level(NamedTuple):
    families: Families
    children: Array  # of each node of the level above: its family here, or ABSENT
    corners: Array  # (families, 3): of the parents, in this level's cells
    cells: Occupied
    samples: Samples


def root_around(cube: Cube) -> Cube:
    return Cube(tuple(low - 1.5 * cube.size for low in cube.origin), cube.size * 2**LEVELS_ABOVE)


def refine(
    engine: Engine, occupied: Sequence[Occupied], approve: Callable[[list[int]], None]
) -> list[Level]:
    """The tree's levels, from coarse to fine.

    `approve` gets the nodes of each level so far, before the last of those levels is made.
    """
    xp, kernels = namespace(occupied[0].keys), engine.surfaces
    levels = [_first_level(engine, occupied[0])]
    for cells in occupied[1:]:
        above, _, corners, _, (nodes, _, _) = levels[-1]
        parents = xp.flatnonzero(kernels.mark_parents(above, nodes, cells)).astype(np.int32)
        approve([*(level.families.nodes for level in levels), 8 * len(parents)])

        children = xp.full(above.nodes, ABSENT, np.int32)
        children[parents] = xp.arange(len(parents), dtype=np.int32)
        cousins = engine.empty((len(parents), COLUMNS), np.int32)
        families = Families(above.first + above.nodes, parents, cousins)
        corners = kernels.link(above, children, corners, families)
        samples = kernels.place_samples(families, cells, nodes, children)
        levels.append(Level(families, children, corners, cells, samples))
    return levels


@cache
def on_the_seam() -> NDArray[np.intp]:
    """The nodes of the first level that touch the faces of the root."""
    cells = morton.decode(np.arange(8**FIRST_LEVEL))
    return np.flatnonzero(((cells == 0) | (cells == 2**FIRST_LEVEL - 1)).any(axis=1))


def _first_level(engine: Engine, cells: Occupied) -> Level:
    """The coarsest level. It is complete, so its nodes and their parents are numbered by key."""
    parents, cousins, corners = map(engine.adopt, _first_tables())
    families, nodes_above = Families(0, parents, cousins), parents
    by_key = cells._replace(parents=(cells.keys >> 3).astype(np.int32))
    samples = engine.surfaces.place_samples(families, by_key, nodes_above, parents)
    return Level(families, parents, corners, cells, samples)


@cache
def _first_tables() -> list[NDArray[np.int32]]:
    cells = morton.decode(parents := np.arange(8 ** (FIRST_LEVEL - 1)))
    around = (cells[:, None] + OFFSETS).reshape(-1, 3) % 2 ** (FIRST_LEVEL - 1)
    tables = parents, 8 * morton.encode(around).reshape(len(parents), -1), 2 * cells
    return [table.astype(np.int32) for table in tables]
