"""The kernels that make the solver's tree and its samples, level by level."""

import math

from octree_cli.engines.cpu.families import corner_offset, neighbour
from octree_cli.engines.cpu.vectors import pointer
from octree_cli.engines.surfaces import (
    ABSENT,
    AREA,
    NEEDED_WITHIN,
    NORMAL,
    OFFSET,
    SCALE,
    Families,
    Occupied,
    Samples,
)
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel
from octree_cli.space.adjacency import COLUMNS, SELF


@kernel
def coarsen(
    start: int,
    stop: int,
    cells: Occupied,
    sums: Array,
    edges: Array,
    least_share: float,
    above: Array,
) -> None:
    """`above` starts as zeros. In its cells, areas are a quarter and lengths a half."""
    for parent in range(start, stop):
        for cell in range(edges[parent], edges[parent + 1]):
            area = sums[cell, AREA]
            share = min(max(2 * area / sums[cell, SCALE] - 1, least_share), 1)
            square = 0.0
            for axis in range(3):
                offset, normal = sums[cell, OFFSET + axis], sums[cell, NORMAL + axis]
                cells.offsets[cell, axis], cells.amounts[cell, axis] = offset / area, share * normal
                above[parent, OFFSET + axis] += (
                    offset + area * (cells.keys[cell] >> (2 - axis) & 1)
                ) / 8
                above[parent, NORMAL + axis] += (1 - share) * normal / 4
                square += normal * normal
            cells.bends[cell] = 1 - math.sqrt(square) / area
            cells.parents[cell], cells.amounts[cell, 3] = parent, area
            cells.is_last[cell] = sums[cell, NEEDED_WITHIN] == 0
            cells.is_needed[cell] = share > 0 or not cells.is_last[cell]
            above[parent, AREA] += area / 4
            above[parent, SCALE] += sums[cell, SCALE] / 8
            above[parent, NEEDED_WITHIN] += cells.is_needed[cell]


@kernel
def mark_parents(
    start: int, stop: int, level: Families, nodes: Array, finer: Occupied, marks: Array
) -> None:
    cousins, last = pointer(level.cousins), ABSENT
    for cell in range(start, stop):
        if finer.is_needed[cell] and finer.parents[cell] != last:
            last = finer.parents[cell]
            for column in range(COLUMNS):
                marks[neighbour(cousins, level.first, nodes[last], column)] = True


@kernel
def link(
    start: int,
    stop: int,
    level: Families,
    above: Families,
    children: Array,
    corners: Array,
    finer: Array,
) -> None:
    uncles, families = pointer(above.cousins), pointer(children)
    for family in range(start, stop):
        parent = level.parents[family]
        for column in range(COLUMNS):
            uncle = neighbour(uncles, above.first, parent, column)
            is_leaf = families[uncle] == ABSENT
            level.cousins[family, column] = (
                above.first + uncle if is_leaf else level.first + 8 * families[uncle]
            )
        for axis in range(3):
            finer[family, axis] = 2 * (corners[parent >> 3, axis] + (parent >> (2 - axis) & 1))


@kernel
def place_samples(
    start: int,
    stop: int,
    level: Families,
    cells: Occupied,
    nodes_above: Array,
    children: Array,
    samples: Samples,
) -> None:
    for cell in range(start, stop):
        parent = nodes_above[cells.parents[cell]]
        family = ABSENT if parent == ABSENT else children[parent]
        for corner in range(8):
            if (
                family != ABSENT
                and level.cousins[family, SELF + corner_offset(corner)] < level.first
            ):
                family = ABSENT
        samples.nodes[cell] = ABSENT if family == ABSENT else 8 * family + (cells.keys[cell] & 7)
        if family != ABSENT:
            samples.at_node[samples.nodes[cell]] = cell
