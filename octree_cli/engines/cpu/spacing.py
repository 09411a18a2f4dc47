"""The kernel that keeps the points of a cell which are not too near to one that is kept."""

import numpy as np

from octree_cli.engines.cpu import geometry
from octree_cli.engines.cpu.bits import trailing_zeros
from octree_cli.engines.cpu.geometry import Position
from octree_cli.engines.cpu.planes import offset
from octree_cli.engines.cpu.vectors import WIDTH, Pointer, lanes_below, pointer, spread, store
from octree_cli.engines.jobs import Grouped
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.rounding import Spacing

_Cells = tuple[Pointer, Pointer, int]  # their columns and layers, and their number


@helper
def _is_before(cells: _Cells, cell: int, column: int, layer: int) -> bool:
    """False past the last cell."""
    columns, layers, count = cells
    if cell >= count:
        return False
    return bool(columns[cell] < column or (columns[cell] == column and layers[cell] < layer))


@helper
def _advanced(cells: _Cells, cursor: int, column: int, layer: int) -> int:
    """The first cell from `cursor` on that is not before a place. It is mostly close."""
    step = 1
    while _is_before(cells, cursor + step - 1, column, layer):
        cursor, step = cursor + step, 2 * step
    while step > 1:
        step >>= 1
        cursor += step * _is_before(cells, cursor + step - 1, column, layer)
    return cursor


@helper
def _widened(points: Pointer, place: int) -> Position:
    return offset(geometry.position(points, place), (0.0, 0.0, 0.0))


@helper
def _append(tiles: Pointer, count: int, point: Position) -> int:
    """To points in tiles, as in the search index. Returns their new count."""
    tile, lane = 3 * WIDTH * (count // WIDTH), count % WIDTH
    for axis in range(3):
        if not lane:
            store(tiles, tile + WIDTH * axis, spread(np.inf))
        tiles[tile + WIDTH * axis + lane] = point[axis]
    return count + 1


@helper
def _is_within(a: float, b: float, spacing: Spacing) -> bool:
    return abs(a - b) < max(spacing.most - spacing.rounding * max(abs(a), abs(b)), spacing.least)


@helper
def _any_too_near(tiles: Pointer, count: int, point: Position, spacing: Spacing) -> bool:
    """By the rule of `Spacing`."""
    for tile in range(0, 3 * count, 3 * WIDTH):
        near = lanes_below(geometry.between(geometry.all_lanes(tiles, tile), point), spacing.square)
        while near:
            x, y, z = geometry.in_lane(tiles, tile + trailing_zeros(near))
            is_level = _is_within(z, point[2], spacing)
            if is_level & _is_within(x, point[0], spacing) & _is_within(y, point[1], spacing):
                return True
            near &= near - 1
    return False


@kernel
def space_out(grouped: Grouped, chosen: Array, spacing: Spacing, kept: Array, room: Array) -> None:
    """`room` is for the kept points of 27 cells, in tiles."""
    points, rows, offsets, tiles = (
        pointer(grouped.points),
        grouped.rows,
        grouped.offsets,
        pointer(room),
    )
    columns, layers, stride = grouped.cells
    cells, cursors = (pointer(columns), pointer(layers), len(columns)), np.zeros(9, np.int64)
    for cell in chosen:
        around = 0
        for side in range(9):
            column = columns[cell] + (side // 3 - 1) * stride + side % 3 - 1
            other = cursors[side] = _advanced(cells, cursors[side], column, layers[cell] - 1)
            while _is_before(cells, other, column, layers[cell] + 2):
                for place in range(offsets[other], offsets[other] + kept[other]):
                    around = _append(tiles, around, _widened(points, place))
                other += 1

        end = offsets[cell]
        for place in range(offsets[cell], offsets[cell + 1]):
            point = _widened(points, place)
            if not _any_too_near(tiles, around, point, spacing):
                around = _append(tiles, around, point)
                for axis in range(3):
                    points[3 * end + axis] = points[3 * place + axis]
                rows[end], end = rows[place], end + 1
        kept[cell] = end - offsets[cell]
