"""The kernel that fits a plane to each list of neighbours."""

import math

import numpy as np

from octree_cli.engines.jobs import LEAST_VARIANCE_GAP
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

Symmetric = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz


@helper
def _widened(points: Array, place: int) -> tuple[float, float, float]:
    at = np.uint64(place)
    return np.float64(points[at, 0]), np.float64(points[at, 1]), np.float64(points[at, 2])


@helper
def _covariance(points: Array, places: Array, start: int, stop: int) -> Symmetric:
    """Summed from the list's first point, so that map coordinates lose nothing."""
    x0, y0, z0 = _widened(points, places[start])
    sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
    for at in range(start + 1, stop):
        x, y, z = _widened(points, places[np.uint64(at)])
        x, y, z = x - x0, y - y0, z - z0
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
        xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
    share = 1 / (stop - start)
    x, y, z = sx * share, sy * share, sz * share
    return (
        xx * share - x * x, yy * share - y * y, zz * share - z * z,
        xy * share - x * y, xz * share - x * z, yz * share - y * z,
    )  # fmt: skip


@helper
def _eigenvalues(matrix: Symmetric) -> tuple[float, float, float]:
    """The eigenvalues, ascending, of a matrix whose trace is 1 (Smith, 1961)."""
    xx, yy, zz, xy, xz, yz = matrix
    xx, yy, zz = xx - 1 / 3, yy - 1 / 3, zz - 1 / 3
    spread = math.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = math.acos(min(max(determinant / (2 * spread**3 + 1e-300), -1.0), 1.0)) / 3
    greatest = 1 / 3 + 2 * spread * math.cos(angle)
    least = 1 / 3 + 2 * spread * math.cos(angle + 2 * math.pi / 3)
    return max(least, 0.0), 1 - least - greatest, greatest


@helper
def _eigenvector(matrix: Symmetric, value: float) -> tuple[float, float, float]:
    """Each column of the adjugate of `matrix - value` lies along it; the longest is the best."""
    xx, yy, zz, xy, xz, yz = matrix
    xx, yy, zz = xx - value, yy - value, zz - value
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    ab, ac, bc = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    x, y, z = (a, ab, ac) if a > max(b, c) else (ab, b, bc) if b > c else (ac, bc, c)
    length = math.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@kernel
def fit_planes(
    points: Array, offsets: Array, places: Array, rounding: float, normals: Array, curvature: Array
) -> None:
    for row in range(len(curvature)):
        xx, yy, zz, xy, xz, yz = _covariance(points, places, offsets[row], offsets[row + 1])
        scale = 1 / (xx + yy + zz)
        shape = xx * scale, yy * scale, zz * scale, xy * scale, xz * scale, yz * scale
        least, middle, greatest = _eigenvalues(shape)
        x, y, z = _widened(points, places[offsets[row]])
        noise = rounding * math.sqrt((x * x + y * y + z * z) * scale)
        if middle > (math.sqrt(least) + noise) ** 2 + LEAST_VARIANCE_GAP * greatest:
            normals[row, 0], normals[row, 1], normals[row, 2] = _eigenvector(shape, least)
            curvature[row] = least
        else:
            normals[row, 0] = normals[row, 1] = normals[row, 2] = curvature[row] = np.nan
