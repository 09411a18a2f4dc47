"""Points and triangles through a depth buffer. Positions are a column, a row and a nearness."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel

_WIDEST_POINT = 10.0  # radius in pixels
_BLOCK = 16  # pixels, over which the area that points cover is measured
_DOME = 0.5  # a point's rim lies back by this share of its radius, so that equal ones share fairly
_RINGS = 1, 2, 4  # times the points' radius: how far away depths are compared
_LIGHT = np.array([-0.4, -0.5, 0.77])


class Raster(NamedTuple):
    nearness: NDArray[np.float32]  # -inf where nothing is drawn
    corners: NDArray[np.int32]  # (rows, columns, 3): the points that give a pixel its value
    weights: NDArray[np.float32]  # and their shares
    light: NDArray[np.float32]  # 0 to 1

    @classmethod
    def of(cls, seen: Array, faces: Array | None, shape: tuple[int, int]) -> Self:
        raster = cls(
            np.full(shape, -np.inf, np.float32),
            np.zeros((*shape, 3), np.int32),
            np.full((*shape, 3), (1, 0, 0), np.float32),
            np.ones(shape, np.float32),
        )
        radius = 0.0
        if faces is None:
            _draw_points(seen, radius := _closing_radius(seen, shape), raster)
        else:
            _draw_triangles(seen, faces, raster)
        raster.light[:] *= _shade(raster.nearness, max(radius, 1))
        return raster


def _closing_radius(seen: Array, shape: tuple[int, int]) -> float:
    """At which the points just cover their surface."""
    some = seen[:: len(seen) // 200_000 + 1, :2]
    inside = some[(some >= 0).all(axis=1) & (some < shape[::-1]).all(axis=1)]
    blocks = len(np.unique((inside // _BLOCK).astype(np.int64) @ (1, shape[1])))
    drawn = max(len(inside) * len(seen) / max(len(some), 1), 1)
    return min(1.9 * _BLOCK * math.sqrt(blocks / drawn), _WIDEST_POINT)


def _shade(nearness: Array, radius: float) -> Array:
    """Eye-dome lighting (Boucheny, 2009): a pixel is the darker the nearer those around it are."""
    (rows, columns), is_drawn = nearness.shape, nearness > -np.inf
    own, behind = np.where(is_drawn, nearness, np.inf), np.zeros(nearness.shape, np.float32)
    for gap in (round(radius * ring) for ring in _RINGS):
        padded = np.pad(nearness, gap, constant_values=-np.inf)
        for row, column, weight in (
            (0, gap, 1.5),
            (gap, 0, 1.5),
            (2 * gap, gap, 0.5),
            (gap, 2 * gap, 0.5),
        ):
            slopes = (padded[row : row + rows, column : column + columns] - own).clip(0) / gap
            behind += weight * np.arctan(slopes)
    return 1 - 0.9 * behind / (2 * math.pi * len(_RINGS))


@kernel
def _draw_points(seen: Array, radius: float, raster: Raster) -> None:
    rows, columns = raster.nearness.shape
    for point in range(len(seen)):
        x, y, near = seen[point, 0], seen[point, 1], seen[point, 2]
        if not (0 <= x < columns and 0 <= y < rows):
            continue
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, rows)):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, columns)):
                square = (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2
                own = near - _DOME * square / max(radius, 1)
                if square <= max(radius * radius, 0.5) and own > raster.nearness[row, column]:
                    raster.nearness[row, column], raster.corners[row, column, 0] = own, point


@kernel
def _draw_triangles(seen: Array, faces: Array, raster: Raster) -> None:
    rows, columns = raster.nearness.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        x, y, near = np.float64(seen[a, 0]), np.float64(seen[a, 1]), np.float64(seen[a, 2])
        bx, by, bz = seen[b, 0] - x, seen[b, 1] - y, seen[b, 2] - near
        cx, cy, cz = seen[c, 0] - x, seen[c, 1] - y, seen[c, 2] - near
        nx, ny, nz = by * cz - bz * cy, bz * cx - bx * cz, bx * cy - by * cx
        if not 0 < abs(nz) < np.inf:
            continue
        facing = (nx * _LIGHT[0] + ny * _LIGHT[1] + nz * _LIGHT[2]) * math.copysign(1, nz)
        light = 0.5 + 0.5 * max(facing, 0) / math.sqrt(nx * nx + ny * ny + nz * nz)
        left, right = max(x + min(bx, cx, 0), 0), min(x + max(bx, cx, 0) + 1, columns)
        top, bottom = max(y + min(by, cy, 0), 0), min(y + max(by, cy, 0) + 1, rows)
        for row in range(int(top), int(bottom)):
            for column in range(int(left), int(right)):
                dx, dy = column + 0.5 - x, row + 0.5 - y
                u, v = (dx * cy - dy * cx) / nz, (dy * bx - dx * by) / nz
                own = near + u * bz + v * cz
                if min(u, v, 1 - u - v) > -1e-9 and own > raster.nearness[row, column]:
                    raster.nearness[row, column], raster.light[row, column] = own, light
                    raster.corners[row, column] = a, b, c
                    raster.weights[row, column] = 1 - u - v, u, v
