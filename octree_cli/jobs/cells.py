"""Points grouped by the cells of a lattice, at any cell size and over any extent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.jobs import Cells
from octree_cli.engines.transfer import in_precision
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import run_offsets
from octree_cli.space.lattice import LAST_EXACT_CELL, Lattice

_WHOLE_NUMBERS = Lattice(1.0, 0.0)


class Groups(NamedTuple):
    rows: Array  # of the finite points, by cell and then ascending
    offsets: Array  # cell i has the rows from offsets[i] up to offsets[i + 1]
    cells: Callable[[], Cells]


def group_by_cell(engine: Engine, points: Array, cell_size: float) -> Groups:
    """The finite points' rows, grouped by their cells of the lattice."""
    lattice = Lattice.of(cell_size, points.dtype)
    if groups := _by_one_key(engine, points, lattice):
        return groups
    cells = _compacted_cells(points, lattice)
    return _by_one_key(engine, cells, _WHOLE_NUMBERS) or _by_two_keys(cells)


def _by_one_key(engine: Engine, points: Array, lattice: Lattice) -> Groups | None:
    """The groups from a sort by one key, or None if the cells are too many for that."""
    bounds = engine.bounds(points).not_empty(len(points))
    if (numbering := lattice.numbering(bounds)) is None:
        return None
    keys, rows = engine.sort_by_cell(points, bounds.finite, lattice, numbering)
    offsets = run_offsets(keys[1:] != keys[:-1])

    def cells() -> Cells:
        own, bits = keys[offsets[:-1]].astype(np.int64), numbering.layer_bits
        return Cells(own >> bits, own & (1 << bits) - 1, numbering.stride)

    return Groups(rows, offsets, cells)


def _compacted_cells(points: Array, lattice: Lattice) -> Array:
    """Each point's cell, with every run of empty cells along an axis cut down to one."""
    xp = namespace(points)
    finite, cells = xp.isfinite(points).all(axis=1), xp.full(points.shape, np.nan)
    for axis in range(3):
        coordinates = in_precision(points[:, axis][finite], np.float64)
        order = xp.argsort(coordinates)
        coordinates = coordinates[order]
        own = lattice.cells(coordinates).clip(-LAST_EXACT_CELL, LAST_EXACT_CELL)
        is_finer = xp.maximum(-own[:-1], own[1:]) == LAST_EXACT_CELL
        steps = xp.where(is_finer, 2 * (coordinates[1:] != coordinates[:-1]), xp.diff(own))
        own[order] = xp.pad(steps.clip(0, 2), (1, 0)).cumsum()
        cells[:, axis][finite] = own
    return cells


def _by_two_keys(cells: Array) -> Groups:
    """The groups from a sort by column and layer, for millions of cells along every axis."""
    xp = namespace(cells)
    rows = xp.flatnonzero(~xp.isnan(cells[:, 0])).astype(np.int32)
    columns, y, layers = (cells[rows, axis].astype(np.int64) for axis in range(3))
    stride = int(y.max()) + 2
    columns = columns * stride + y
    order = xp.lexsort(xp.stack([layers, columns]))
    columns, layers = columns[order], layers[order]
    offsets = run_offsets((columns[1:] != columns[:-1]) | (layers[1:] != layers[:-1]))
    firsts = offsets[:-1]
    return Groups(rows[order], offsets, lambda: Cells(columns[firsts], layers[firsts], stride))
