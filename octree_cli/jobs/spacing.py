"""A subset of points that keep a least distance, and leave no point farther than that from one.

Cells as wide as the distance get 8 colours, so that no two of a colour touch (Wei, 2008). The
colours take turns, and a cell takes its points in the input's order. So the cells of one colour
can be worked on at once, and the result does not depend on the engine or its threads.
"""

from functools import partial

import numpy as np

from octree_cli.engines.base import Engine, gathered
from octree_cli.engines.jobs import Grouped
from octree_cli.engines.transfer import in_precision
from octree_cli.jobs.cells import group_by_cell
from octree_cli.runtime.arrays import Array, blockwise, namespace
from octree_cli.runtime.indexing import joined_ranges
from octree_cli.space.lattice import LAST_EXACT_CELL, Lattice
from octree_cli.space.rounding import Spacing, rounding_of

COLOURS = 8


def spaced_rows(distance: float, engine: Engine, points: Array) -> Array:
    """The kept rows, ascending."""
    xp = namespace(points)
    rows, offsets, cells = group_by_cell(engine, points, distance)
    grouped = Grouped(gathered(engine, points, rows), rows, offsets, cells())
    lattice = Lattice.of(distance, points.dtype)
    colours = blockwise(partial(_colours, lattice, grouped.points), offsets[:-1])
    spacing, kept = Spacing.of(distance, rounding_of(points.dtype)), xp.zeros(len(colours), "int32")
    for colour in range(COLOURS):
        engine.jobs.space_out(grouped, xp.flatnonzero(colours == colour), spacing, kept)
    places, _ = joined_ranges(offsets[:-1][kept > 0], kept[kept > 0])
    return xp.sort(rows[places])


def _colours(lattice: Lattice, points: Array, places: Array) -> Array:
    """Whether the x, y and z of some points' cells are odd, as three bits."""
    cells = lattice.cells(in_precision(points.take(places, axis=0), np.float64))
    x, y, z = (cells.clip(-LAST_EXACT_CELL, LAST_EXACT_CELL).astype(np.int64) & 1).T
    return (x << 2 | y << 1 | z).astype(np.uint8)
