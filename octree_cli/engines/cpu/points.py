"""Kernels over points: keys and the gather."""

import numpy as np

from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.hilbert import STEP_BITS
from octree_cli.space.lattice import CellNumbering, Lattice
from octree_cli.space.morton import SPREADING
from octree_cli.space.rounding import LEAST_SLACK, MOST_CELL_SLACK


@helper
def _finite(x: float, y: float, z: float) -> bool:
    return (x - x) + (y - y) + (z - z) == 0


@helper
def _spread_cell(position: float, origin: float, size: float, cells: float) -> int:
    """The cell rule of `Cube.cells`, with bit i of the cell moved to bit 3i."""
    scaled = (position - origin) / size * cells
    bits = int(np.int32(scaled if scaled < cells - 1 else cells - 1))
    for shift, mask in SPREADING:
        bits = (bits | bits << shift) & mask
    return bits


@kernel
def morton_keys(
    flat: Array, origin: tuple[float, ...], size: float, depth: int, keys: Array
) -> None:
    """Keys of the flattened points. A point that is not finite gets -1."""
    cells = float(1 << depth)
    for row in range(len(keys)):
        x, y, z = flat[3 * row], flat[3 * row + 1], flat[3 * row + 2]
        key = (
            _spread_cell(x, origin[0], size, cells) << 2
            | _spread_cell(y, origin[1], size, cells) << 1
            | _spread_cell(z, origin[2], size, cells)
        )
        keys[row] = key if _finite(x, y, z) else -1


@helper
def _lattice_cell(position: float, lattice: Lattice, first: float) -> int:
    """The rule of `Lattice.cells`, counted from the cell `first`."""
    scaled = position * lattice.cells_per_unit
    slack = lattice.rounding * abs(scaled) + LEAST_SLACK
    return int(np.floor(scaled + (slack if slack < MOST_CELL_SLACK else MOST_CELL_SLACK)) - first)


@kernel
def cell_keys(lattice: Lattice, numbering: CellNumbering, flat: Array, keys: Array) -> None:
    """Keys of the flattened points. A point that is not finite gets -1."""
    first, stride, layer_bits, _ = numbering
    for row in range(len(keys)):
        x, y, z = flat[3 * row], flat[3 * row + 1], flat[3 * row + 2]
        column = _lattice_cell(x, lattice, first[0]) * stride + _lattice_cell(y, lattice, first[1])
        key = column << layer_bits | _lattice_cell(z, lattice, first[2])
        keys[row] = key if _finite(x, y, z) else -1


@kernel
def to_hilbert(keys: Array, table: Array) -> None:
    """Turn Morton keys of the greatest depth into Hilbert keys, in place. -1 stays -1."""
    mask = (1 << STEP_BITS) - 1
    for row in range(len(keys)):
        key, place, entry = keys[row], 0, 0
        for shift in range(3 * MAX_DEPTH - STEP_BITS, -1, -STEP_BITS):
            entry = table[np.uint64(entry & ~mask | key >> shift & mask)]
            place = place << STEP_BITS | entry & mask
        keys[row] = place | key >> 63


@kernel
def gather(flat: Array, rows: Array, ordered: Array) -> None:
    for at in range(len(rows)):
        for axis in range(3):
            ordered[3 * at + axis] = flat[np.uint64(3 * rows[at] + axis)]
