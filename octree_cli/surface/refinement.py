"""The tree that the solver works on, as in Zhou et al. (2011).

A node has children if it or one of its 27 neighbours has a child that the samples need. So every
node with children has all its neighbours, and leaves that touch differ by at most one level.

The root is four times as wide as the cube of the points, and wraps around. The function is held at
0 along that seam, so the kernels know no border, and every level set is closed.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.base import Engine
from octree_cli.engines.surfaces import ABSENT, Families, Samples
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import mask_of, take_rows
from octree_cli.space import morton
from octree_cli.space.adjacency import OFFSETS, SELF
from octree_cli.space.morton import OCTANTS, Cube
from octree_cli.surface.samples import OccupiedCells

LEVELS_ABOVE = 2  # between the root and the cube of the points
FIRST_LEVEL = 3  # which has all its nodes

_CORNERS = (SELF + OCTANTS @ (9, 3, 1)).tolist()  # the neighbours at a cell's corners


class Level(NamedTuple):
    families: Families
    corners: Array  # (families, 3): of the parents, in this level's cells
    samples: Samples
    amounts: Array  # these two are the samples' rows of `OccupiedCells`
    is_last: Array


def root_around(cube: Cube) -> Cube:
    return Cube(tuple(low - 1.5 * cube.size for low in cube.origin), cube.size * 2**LEVELS_ABOVE)


def refine(
    engine: Engine, occupied: Sequence[OccupiedCells], approve: Callable[[list[int]], None]
) -> list[Level]:
    """`approve` gets the nodes of each level so far, before the last of those levels is made."""
    xp = namespace(occupied[0].keys)
    families, corners = _first_level(xp)
    nodes = occupied[0].keys.astype(np.int32)  # of the occupied cells
    levels = [_with_samples(families, corners, occupied[0], nodes)]
    for cells in occupied[1:]:
        needed = xp.flatnonzero(mask_of(nodes[cells.parents[cells.is_needed]], families.nodes))
        around = engine.surfaces.neighbours(families, needed.astype(np.int32))
        first = families.first + families.nodes
        parents = xp.flatnonzero(mask_of(around, first)[families.first :]).astype(np.int32)
        approve([*(level.families.nodes for level in levels), 8 * len(parents)])

        successors = xp.arange(first, dtype=np.int32)  # each node's first child, or else itself
        successors[families.first + parents] = xp.arange(first, first + 8 * len(parents), 8)
        cousins = take_rows(successors, engine.surfaces.neighbours(families, parents))
        eldest = (successors[families.first + nodes] - first)[cells.parents]
        nodes = xp.where(eldest < 0, ABSENT, eldest + (cells.keys & 7).astype(np.int32))
        octants = take_rows(xp.asarray(OCTANTS, np.int32), parents & 7)
        corners = 2 * (take_rows(corners, parents >> 3) + octants)
        families = Families(first, parents, cousins)
        levels.append(_with_samples(families, corners, cells, nodes))
    return levels


@cache
def on_the_seam() -> NDArray[np.intp]:
    """The nodes of the first level that touch the faces of the root."""
    cells = morton.decode(np.arange(8**FIRST_LEVEL))
    return np.flatnonzero(((cells == 0) | (cells == 2**FIRST_LEVEL - 1)).any(axis=1))


def _first_level(xp: Any) -> tuple[Families, Array]:
    parents = np.arange(8 ** (FIRST_LEVEL - 1))
    cells = morton.decode(parents)
    around = (cells[:, None] + OFFSETS).reshape(-1, 3) % 2 ** (FIRST_LEVEL - 1)
    tables = parents, 8 * morton.encode(around).reshape(len(parents), -1), 2 * cells
    parents, cousins, corners = (xp.asarray(table, np.int32) for table in tables)
    return Families(0, parents, cousins), corners


def _with_samples(families: Families, corners: Array, cells: OccupiedCells, nodes: Array) -> Level:
    """Cells at the rim of the level are left out, since some of their corners have no node."""
    xp = namespace(nodes)
    is_inner = reduce(xp.minimum, (families.cousins[:, own] for own in _CORNERS)) >= families.first
    kept = xp.flatnonzero((nodes != ABSENT) & is_inner[nodes >> 3])
    arrays = nodes, cells.offsets, cells.amounts, cells.is_last
    nodes, offsets, amounts, is_last = (take_rows(own, kept) for own in arrays)
    at_node = xp.full(families.nodes, ABSENT, np.int32)
    at_node[nodes] = xp.arange(len(nodes), dtype=np.int32)
    return Level(families, corners, Samples(nodes, offsets, at_node), amounts, is_last)
