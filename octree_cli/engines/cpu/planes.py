"""From the moments of a neighbourhood to its plane, and the kernel that does this for lists."""

import math
from typing import Any

import numpy as np

from octree_cli.engines.cpu.geometry import Position
from octree_cli.engines.jobs import LEAST_SHARE, LEAST_VARIANCE, LEAST_VARIANCE_GAP, Shapes
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

Triple = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz
Moments = tuple[Any, ...]  # as `engines.jobs` describes them: numbers, or vectors of them

_UNKNOWN = math.nan, math.nan, math.nan


@helper
def widened_point(points: Array, place: int) -> Triple:
    at = np.uint64(place)
    return np.float64(points[at, 0]), np.float64(points[at, 1]), np.float64(points[at, 2])


@helper
def offset(point: Position, origin: Position) -> Position:
    """In float64, as `origin` must be."""
    x, y, z = point
    return np.float64(x) - origin[0], np.float64(y) - origin[1], np.float64(z) - origin[2]


@helper
def plus_point(moments: Moments, x: float, y: float, z: float) -> Moments:
    count, sx, sy, sz, xx, yy, zz, xy, xz, yz = moments
    return (
        count + 1, sx + x, sy + y, sz + z,
        xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z,
    )  # fmt: skip


@helper
def no_moments(zero: Any) -> Moments:
    return zero, zero, zero, zero, zero, zero, zero, zero, zero, zero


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
    middle, least = 1 - least - greatest, least if least > LEAST_SHARE else 0.0
    return least, min(max(middle, least), greatest), greatest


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


@helper
def _plane(moments: Moments, noise: float) -> tuple[Triple, Triple, Triple]:
    """The centroid, the falling eigenvalues and the normal. Coordinates may be off by `noise`."""
    count, x, y, z, xx, yy, zz, xy, xz, yz = moments
    share = 1 / count
    mean = x, y, z = x * share, y * share, z * share
    xx, yy, zz = xx * share - x * x, yy * share - y * y, zz * share - z * z
    xy, xz, yz = xy * share - x * y, xz * share - x * z, yz * share - y * z
    total = xx + yy + zz
    if not total > LEAST_VARIANCE * (x * x + y * y + z * z):
        return mean, (0.0, 0.0, 0.0) if count else _UNKNOWN, _UNKNOWN
    scale = 1 / total
    shape = xx * scale, yy * scale, zz * scale, xy * scale, xz * scale, yz * scale
    least, middle, greatest = _eigenvalues(shape)
    thickness = math.sqrt(least) + noise * math.sqrt(scale)
    is_fixed = middle > thickness**2 + LEAST_VARIANCE_GAP * greatest
    normal = _eigenvector(shape, least) if is_fixed else _UNKNOWN
    return mean, (greatest * total, middle * total, least * total), normal


@helper
def describe(
    moments: Moments,
    about: Triple,
    rounding: float,
    query: Triple,
    is_own: bool,
    shapes: Shapes,
    row: int,
) -> None:
    """Fill a row from moments `about` a position: the query's, if it is one of the points."""
    noise = rounding * math.sqrt(about[0] ** 2 + about[1] ** 2 + about[2] ** 2)
    mean, values, normal = _plane(moments, noise)
    shapes.normals[row, 0], shapes.normals[row, 1], shapes.normals[row, 2] = normal
    curvature = values[2] / (values[0] + values[1] + values[2])
    shapes.curvature[row] = math.nan if math.isnan(normal[0]) else curvature
    if not len(shapes.roughness):
        return
    shapes.eigenvalues[row, 0], shapes.eigenvalues[row, 1], shapes.eigenvalues[row, 2] = values
    if is_own:
        mean, _, normal = _plane((moments[0] - 1, *moments[1:]), noise)
    height = 0.0
    for axis in range(3):
        height += (query[axis] - about[axis] - mean[axis]) * normal[axis]
    shapes.roughness[row] = abs(height)


@helper
def _rank(points: Array, places: Array, row: int, at: int, start: int, stop: int) -> int:
    """How many of a list's entries from `start` to `stop` come before the one `at`."""
    own, rank = widened_point(points, places[row, at]), 0
    for other in range(start, stop):
        point = widened_point(points, places[row, other])
        rank += point < own or (point == own and other < at)
    return rank


@kernel
def fit_to_lists(
    points: Array,
    rounding: float,
    queries: Array,
    is_own: bool,
    lists: tuple[Array, Array],
    with_self: bool,
    k: int,
    shapes: Shapes,
    is_open: Array,
) -> None:
    distances, places = lists
    for row in range(len(places)):
        tied = end = k
        while k and end < places.shape[1] and distances[row, end] == distances[row, k - 1] > 0:
            end += 1
        while end > k and tied and distances[row, tied - 1] == distances[row, k]:
            tied -= 1
        is_open[row] = k < end == places.shape[1]
        query = widened_point(queries, row)
        about = query if is_own else widened_point(points, places[row, 0])
        moments = no_moments(0.0) if with_self else plus_point(no_moments(0.0), 0.0, 0.0, 0.0)
        for at in range(tied):
            x, y, z = offset(widened_point(points, places[row, at]), about)
            moments = plus_point(moments, x, y, z)
        rank, previous = 0, _UNKNOWN
        for at in range(tied, end):
            point = widened_point(points, places[row, at])
            rank = rank + 1 if point == previous else _rank(points, places, row, at, tied, end)
            previous = point
            if tied + rank < k:
                x, y, z = offset(point, about)
                moments = plus_point(moments, x, y, z)
        describe(moments, about, rounding, query, is_own, shapes, row)
