"""Points as samples of a surface: one for each occupied cell of each level."""

from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.indexing import mask_of, repeat_indices, run_offsets
from octree_cli.space.morton import OCTANTS, Cube
from octree_cli.tree.pooling import Pooling

# The columns that are summed over a cell's points, each weighted by the point's area.
_OFFSET, _NORMAL, _AREA, _SCALE = slice(0, 3), slice(3, 6), 6, 7
# From a level's lengths to those of the level above.
_COARSER = np.array([1 / 8] * 3 + [1 / 4] * 4 + [1 / 8])


class OrientedPoints(NamedTuple):
    points: Array
    normals: Array  # of length 1
    areas: Array  # of the surface that each point stands for
    radii: Array  # these two are those of its patch
    scales: Array


class OccupiedCells(NamedTuple):
    """Of one level, in Morton order. Lengths are in its cells."""

    keys: Array
    parents: Array  # among the occupied cells of the level above
    offsets: Array  # of the centroid from the low corner
    amounts: Array  # (n, 4): the normals that are splatted on this level, and the area
    is_needed: Array  # whether it or a cell within it has such normals
    is_last: Array  # whether no cell within it has


def occupied_cells(
    engine: Engine, oriented: OrientedPoints, cube: Cube, levels: range
) -> list[OccupiedCells]:
    """From coarse to fine. Levels that no normal needs are left out.

    A normal is shared between the two levels nearest to its scale.
    """
    xp, depth, found = namespace(oriented.points), levels[-1], list[OccupiedCells]()
    keys, rows = engine.sort_by_key(oriented.points, len(oriented.points), cube, depth)
    sums = _columns(oriented, cube, depth)
    keys, sums, _ = _merged(keys, sums, rows)
    is_needed = xp.zeros(len(keys), np.bool_)
    shifts, coarser = xp.asarray(OCTANTS, np.float64), xp.asarray(_COARSER)
    for level in reversed(levels):
        areas = sums[:, _AREA, None]
        shares = (2 * areas / sums[:, _SCALE, None] - 1).clip(int(level == levels[0]), 1)
        is_last, is_needed = ~is_needed, is_needed | (shares[:, 0] > 0)
        offsets = (sums[:, _OFFSET] / areas).astype(np.float32)
        amounts = xp.concatenate([shares * sums[:, _NORMAL], areas], axis=1, dtype=np.float32)

        sums[:, _NORMAL] *= 1 - shares
        sums[:, _OFFSET] += areas * shifts.take(keys & 7, axis=0)
        above, sums, parents = _merged(keys >> 3, sums, xp.arange(len(keys), dtype=np.int32))
        sums *= coarser
        if found or is_needed.any():
            found.append(OccupiedCells(keys, parents, offsets, amounts, is_needed, is_last))
        keys, is_needed = above, mask_of(parents[is_needed], len(above))
    return found[::-1]


def _columns(oriented: OrientedPoints, cube: Cube, depth: int) -> Array:
    xp, cell = namespace(oriented.points), cube.cell_size(depth)
    origin = xp.asarray(cube.origin)

    def of_rows(rows: slice) -> Array:
        points, normals, areas, _, scales = (array[rows] for array in oriented)
        offsets = (points - origin) / cube.size * 2**depth % 1
        scales = scales[:, None].astype(np.float64) / cell
        columns = xp.concatenate([offsets, normals, xp.ones_like(scales), scales], axis=1)
        return columns * (areas[:, None].astype(np.float64) / cell**2)

    return by_blocks(of_rows, oriented.points)


def _merged(keys: Array, values: Array, rows: Array) -> tuple[Array, Array, Array]:
    """The distinct keys, the sum of the values of each, and each key's place among them."""
    edges = run_offsets(keys[1:] != keys[:-1])
    firsts, sizes = edges[:-1], edges[1:] - edges[:-1]
    return keys[firsts], Pooling(firsts, sizes, rows).apply(values, "sum"), repeat_indices(sizes)
