"""Points as samples of a surface: one for each occupied cell of each level."""

from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.surfaces import Occupied
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.indexing import run_offsets
from octree_cli.space.morton import Cube
from octree_cli.tree.pooling import Pooling

# The shape and type of a row of each array of `Occupied` but the keys.
_ROWS = ((), "i4"), ((3,), "f4"), ((4,), "f4"), ((), "f4"), ((), "?"), ((), "?")


class OrientedPoints(NamedTuple):
    points: Array
    normals: Array  # of length 1
    areas: Array  # of the surface that each point stands for
    radii: Array  # these two are those of its patch
    scales: Array


def occupied_cells(
    engine: Engine, oriented: OrientedPoints, cube: Cube, levels: range
) -> list[Occupied]:
    """The occupied cells of each level, from coarse to the finest that a normal needs.

    A normal is shared between the two levels nearest to its point's scale.
    """
    depth, found = levels[-1], list[Occupied]()
    keys, rows = engine.sort_by_key(oriented.points, len(oriented.points), cube, depth)
    keys, edges = _distinct(keys.astype(np.int64))
    pooling = Pooling(edges[:-1], edges[1:] - edges[:-1], rows)
    sums = pooling.apply(_columns(oriented, cube, depth), "sum")
    for level in reversed(levels):
        cells = Occupied(keys, *(engine.empty((len(keys), *row), kind) for row, kind in _ROWS))
        keys, edges = _distinct(keys >> 3)
        sums = engine.surfaces.coarsen(cells, sums, edges, float(level == levels[0]))
        if found or cells.is_needed.any():
            found.append(cells)
    return found[::-1]


def _columns(oriented: OrientedPoints, cube: Cube, depth: int) -> Array:
    """Each point's terms of the sums that `engines.surfaces.SUMS` describes."""
    xp, cell = namespace(oriented.points), cube.cell_size(depth)
    origin = xp.asarray(cube.origin)

    def of_rows(rows: slice) -> Array:
        points, normals, areas, _, scales = (array[rows] for array in oriented)
        offsets = (points - origin) / cube.size * 2**depth % 1
        scales = scales[:, None].astype(np.float64) / cell
        columns = offsets, normals, xp.ones_like(scales), scales, xp.zeros_like(scales)
        return xp.concatenate(columns, axis=1) * (areas[:, None].astype(np.float64) / cell**2)

    return by_blocks(of_rows, oriented.points)


def _distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct values of sorted keys, and the offsets of their runs."""
    edges = run_offsets(keys[1:] != keys[:-1])
    return keys.take(edges[:-1]), edges
