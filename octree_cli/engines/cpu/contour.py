"""Marching cubes among the leaves that meet at a point (Schaefer and Warren, 2004).

Eight cells of a level meet at each corner of its nodes. If none of them has children, the first
that is no coarser leaf takes the cube that their values span.
"""

import numpy as np

from octree_cli.engines.cpu.bits import count_ones
from octree_cli.engines.cpu.families import STRIDES, corner_offset, neighbour
from octree_cli.engines.cpu.vectors import Pointer, pointer, scratch
from octree_cli.engines.surfaces import LEAST_SHARE_OF_EDGE, Contour, Families
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel
from octree_cli.space.adjacency import SELF
from octree_cli.space.marching import END

_MOST_SIDES = 8 * 15  # of a node's triangles, from a cube at each of its corners


@helper
def _column(direction: int) -> int:
    return SELF + STRIDES[direction] if direction < 3 else SELF - STRIDES[direction - 3]


@helper
def _triangles_of(
    cousins: Pointer,
    first: int,
    values: Pointer,
    is_leaf: Pointer,
    cases: Pointer,
    node: int,
    cells: Pointer,
    sides: Pointer,
) -> int:
    """Lists three `sides` for each triangle: 8 times a node's number, plus a direction."""
    count = 0
    for own in range(8):
        base, inside, is_ours = SELF - corner_offset(own), 0, True
        for corner in range(8):
            cell = cells[corner] = neighbour(cousins, first, node, base + corner_offset(corner))
            if cell >= 0 and (corner < own or not is_leaf[first + cell]):
                is_ours = False
                break
            inside |= (values[first + cell] > 0) << corner
        at = 16 * inside
        while is_ours and cases[at] != END:
            for i in range(3):
                corner, axis = cases[at + i] >> 2, cases[at + i] & 3
                low, high = cells[corner], cells[corner | 4 >> axis]
                is_downward = low < 0 <= high
                sides[count + i] = (
                    8 * (first + (high if is_downward else low)) + axis + 3 * is_downward
                )
            a, b, c = sides[count], sides[count + 1], sides[count + 2]
            count += 3 * (a != b and b != c and c != a)
            at += 3
    return count // 3


@kernel
def find_crossings(
    start: int, stop: int, level: Families, contour: Contour, cases: Array, counts: Array
) -> None:
    cousins, first = pointer(level.cousins), level.first
    values, is_leaf = pointer(contour.values), pointer(contour.is_leaf)
    cells, sides = scratch(1, np.int64), scratch(_MOST_SIDES // 8, np.int64)
    for node in range(8 * start, 8 * stop):
        crossings = count = 0
        if is_leaf[first + node]:
            is_inside = values[first + node] > 0
            for direction in range(6):
                other = neighbour(cousins, first, node, _column(direction))
                is_ours = other < 0 or (direction < 3 and is_leaf[first + other] != 0)
                crossings |= (is_ours & ((values[first + other] > 0) != is_inside)) << direction
            count = _triangles_of(
                cousins, first, values, is_leaf, pointer(cases), node, cells, sides
            )
        contour.crossings[first + node], counts[node] = crossings, count


@helper
def _share_of_edge(
    cousins: Pointer, first: int, values: Pointer, node: int, other: int, column: int
) -> float:
    """Where the line between two values is 0, bent by the cubic through those beyond them."""
    near, far = np.float64(values[first + node]), np.float64(values[first + other])
    share = near / (near - far)
    behind = neighbour(cousins, first, node, 2 * SELF - column)
    beyond = neighbour(cousins, first, other, column) if other >= 0 else other
    if behind >= 0 and beyond >= 0:
        near_bend = values[first + behind] - 2 * near + far
        far_bend = values[first + beyond] - 2 * far + near
        bend = ((2 - share) * near_bend + (1 + share) * far_bend) / (6 * (far - near))
        share += share * (1 - share) * min(max(bend, -1), 1)
    return float(min(max(share, LEAST_SHARE_OF_EDGE), 1 - LEAST_SHARE_OF_EDGE))


@kernel
def place_vertices(
    start: int,
    stop: int,
    level: Families,
    contour: Contour,
    corners: Array,
    edge: int,
    vertices: Array,
) -> None:
    cousins, first, values = pointer(level.cousins), level.first, pointer(contour.values)
    for family in range(start, stop):
        vertex = contour.first_vertex[first // 8 + family]
        for node in range(8 * family, 8 * family + 8):
            crossings = contour.crossings[first + node]
            for direction in range(6 if crossings else 0):
                if not crossings >> direction & 1:
                    continue
                other = neighbour(cousins, first, node, _column(direction))
                share = _share_of_edge(cousins, first, values, node, other, _column(direction))
                for axis in range(3):
                    own = node >> (2 - axis) & 1
                    far = own + (direction == axis) - (direction == 3 + axis)
                    far = far & ~1 if other < 0 else far
                    vertices[vertex, axis] = corners[family, axis] + edge * (
                        own + share * (far - own)
                    )
                vertex += 1


@kernel
def list_triangles(
    start: int,
    stop: int,
    level: Families,
    contour: Contour,
    cases: Array,
    nodes: Array,
    starts: Array,
    triangles: Array,
) -> None:
    cousins, first = pointer(level.cousins), level.first
    values, is_leaf = pointer(contour.values), pointer(contour.is_leaf)
    cells, sides = scratch(1, np.int64), scratch(_MOST_SIDES // 8, np.int64)
    of_family, flat = contour.crossings.view(np.int64), pointer(triangles)
    for row in range(start, stop):
        node = nodes[row]
        count = _triangles_of(cousins, first, values, is_leaf, pointer(cases), node, cells, sides)
        for i in range(3 * count):
            family, bit = sides[i] >> 6, sides[i] & 63
            earlier = count_ones(of_family[family] & (1 << bit) - 1)
            flat[3 * starts[row] + i] = contour.first_vertex[family] + earlier
