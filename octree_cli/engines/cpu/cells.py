"""Kernels over occupied cells: their centroids, and which of them, or of vertices, connect."""

import numpy as np

from octree_cli.engines.jobs import CELL_STEPS
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel


@helper
def _steps(points: Array, place: int, first: int, edge: float, scale: float) -> tuple[int, ...]:
    at, origin = np.uint64(place), np.uint64(first)
    return (
        int((np.float64(points[at, 0]) - points[origin, 0]) / edge * scale),
        int((np.float64(points[at, 1]) - points[origin, 1]) / edge * scale),
        int((np.float64(points[at, 2]) - points[origin, 2]) / edge * scale),
    )


@kernel
def centre_cells(
    points: Array, offsets: Array, edge: float, places: Array, centroids: Array
) -> None:
    for cell in range(len(places)):
        first, stop = offsets[cell], offsets[cell + 1]
        count = stop - first
        scale = CELL_STEPS / count
        sum_x = sum_y = sum_z = 0
        for place in range(first + 1, stop):
            x, y, z = _steps(points, place, first, edge, scale)
            sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + z
        least, nearest = np.inf, first
        for place in range(first, stop):
            x, y, z = _steps(points, place, first, edge, scale)
            dx, dy, dz = (
                float(count * x - sum_x),
                float(count * y - sum_y),
                float(count * z - sum_z),
            )
            square = dx * dx + dy * dy + dz * dz
            if square < least:
                least, nearest = square, place
        places[cell] = nearest
        centroids[cell, 0] = points[first, 0] + sum_x / CELL_STEPS * edge
        centroids[cell, 1] = points[first, 1] + sum_y / CELL_STEPS * edge
        centroids[cell, 2] = points[first, 2] + sum_z / CELL_STEPS * edge


@helper
def _root(roots: Array, node: int) -> int:
    while roots[node] != node:
        roots[node] = node = roots[roots[node]]
    return node


@helper
def _join(roots: Array, cell: int, other: int) -> None:
    a, b = _root(roots, cell), _root(roots, other)
    roots[max(a, b)] = min(a, b)


@kernel
def join_cells(
    columns: Array, layers: Array, stride: int, point_count: Array, roots: Array, sizes: Array
) -> None:
    """A union-find in which the lesser cell becomes the root.

    A cell's earlier neighbours lie just below it, or in four columns. Each of those has a cursor.
    """
    steps, cursors = (1, stride - 1, stride, stride + 1), np.zeros(4, np.int64)
    for cell in range(len(roots)):
        layer = layers[cell]
        if cell and columns[cell - 1] == columns[cell] and layers[cell - 1] == layer - 1:
            _join(roots, cell, cell - 1)
        for side in range(4):
            column, other = columns[cell] - steps[side], cursors[side]
            while columns[other] < column or (
                columns[other] == column and layers[other] < layer - 1
            ):
                other += 1
            cursors[side] = other
            while columns[other] == column and layers[other] <= layer + 1:
                _join(roots, cell, other)
                other += 1
    for cell in range(len(roots)):
        roots[cell] = roots[roots[cell]]
        sizes[roots[cell]] += point_count[cell]


@kernel
def join_faces(faces: Array, is_chosen: Array, roots: Array) -> None:
    for face in range(len(faces)):
        for corner in range(3):
            one, other = faces[face, corner], faces[face, corner - 1]
            if is_chosen[one] and is_chosen[other]:
                _join(roots, one, other)
    for vertex in range(len(roots)):
        roots[vertex] = roots[roots[vertex]]
