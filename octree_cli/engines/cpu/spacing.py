"""The kernel that keeps the points of a cell which are not too near to one that is kept."""

import numpy as np

from octree_cli.engines.cpu.planes import Triple, widened_point
from octree_cli.engines.jobs import Cells, Grouped
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.rounding import Spacing


@helper
def _is_before(cells: Cells, cell: int, column: int, layer: int) -> bool:
    own = cells.columns[np.uint64(cell)]
    return bool(own < column or (own == column and cells.layers[np.uint64(cell)] < layer))


@helper
def _advanced(cells: Cells, cursor: int, column: int, layer: int) -> int:
    """The first cell from `cursor` on that is not before a place. It is mostly close."""
    step, count = 1, len(cells.columns)
    while cursor + step <= count and _is_before(cells, cursor + step - 1, column, layer):
        cursor, step = cursor + step, 2 * step
    while step > 1:
        step >>= 1
        if cursor + step <= count and _is_before(cells, cursor + step - 1, column, layer):
            cursor += step
    return cursor


@helper
def _too_near(a: Triple, b: Triple, spacing: Spacing) -> bool:
    """The rule of `Spacing`."""
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    if not x * x + y * y + z * z < spacing.square:
        return False
    for axis in range(3):
        slack = spacing.rounding * max(abs(a[axis]), abs(b[axis]))
        if abs(a[axis] - b[axis]) >= max(spacing.most - slack, spacing.least):
            return False
    return True


@helper
def _any_too_near(points: Array, start: int, stop: int, point: Triple, spacing: Spacing) -> bool:
    while start < stop and not _too_near(point, widened_point(points, start), spacing):
        start += 1
    return start < stop


@kernel
def space_out(grouped: Grouped, chosen: Array, spacing: Spacing, kept: Array) -> None:
    points, rows, offsets, cells = grouped
    cursors, around = np.zeros(9, np.int64), np.empty((27, 2), np.int64)
    for cell in chosen:
        layer, ranges = cells.layers[cell], 0
        for side in range(9):
            column = cells.columns[cell] + (side // 3 - 1) * cells.stride + side % 3 - 1
            other = cursors[side] = _advanced(cells, cursors[side], column, layer - 1)
            while other < len(kept) and _is_before(cells, other, column, layer + 2):
                around[ranges, 0], around[ranges, 1] = offsets[other], offsets[other] + kept[other]
                ranges, other = ranges + (kept[other] > 0), other + 1

        first = end = offsets[cell]
        for place in range(first, offsets[cell + 1]):
            point, tried = widened_point(points, place), 0
            is_covered = _any_too_near(points, first, end, point, spacing)
            while tried < ranges and not is_covered:
                is_covered = _any_too_near(
                    points, around[tried, 0], around[tried, 1], point, spacing
                )
                tried += 1
            if not is_covered:
                for axis in range(3):
                    points[end, axis] = points[place, axis]
                rows[end], end = rows[place], end + 1
        kept[cell] = end - first
