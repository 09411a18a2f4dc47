"""The kernels of an alignment's loop."""

import math

import numpy as np

from octree_cli.engines.cpu.geometry import Position, cross, dot, minus
from octree_cli.engines.cpu.planes import widened_point
from octree_cli.engines.jobs import PAIR_ROW, REACH_PER_HEIGHT, Pairs, Planes
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel


@helper
def _turned(pose: Array, p: Position) -> Position:
    return (
        dot((pose[0, 0], pose[0, 1], pose[0, 2]), p),
        dot((pose[1, 0], pose[1, 1], pose[1, 2]), p),
        dot((pose[2, 0], pose[2, 1], pose[2, 2]), p),
    )


@kernel
def move(points: Array, pose: Array, moved: Array) -> None:
    for row in range(len(points)):
        turned = _turned(pose, widened_point(points, row))
        for axis in range(3):
            moved[row, axis] = turned[axis] + pose[axis, 3]


@kernel
def sum_pairs(pairs: Pairs, planes: Planes, pose: Array, scale: float) -> Array:
    sums = np.zeros((PAIR_ROW, PAIR_ROW))
    for pair, plane in enumerate(pairs.nearest):
        point, theirs = widened_point(pairs.points, pair), widened_point(planes.normals, plane)
        step, trust = (
            minus(point, widened_point(planes.points, plane)),
            math.sqrt(dot(theirs, theirs)),
        )
        height = dot(step, theirs) / trust
        along = np.float64(pairs.distances[pair]) ** 2 - height**2
        if not along <= np.float64(planes.reaches[plane]) ** 2 + (REACH_PER_HEIGHT * height) ** 2:
            continue
        own = _turned(pose, widened_point(pairs.normals, pair))
        own_trust, agreement = math.sqrt(dot(own, own)), dot(own, theirs)
        cosine = agreement / (trust * own_trust) if own_trust else 1.0
        sign = math.copysign(1, agreement)
        x, y, z = theirs[0] + sign * own[0], theirs[1] + sign * own[1], theirs[2] + sign * own[2]
        length = math.sqrt(x * x + y * y + z * z)
        normal = x / length, y / length, z / length
        row = (*cross(point, normal), *normal, dot(step, normal), 1.0)
        weight = trust * (1 - own_trust * (1 - cosine**4)) / (1 + (row[6] / scale) ** 2) ** 2
        for i in range(PAIR_ROW):
            for j in range(PAIR_ROW):
                sums[i, j] += weight * row[i] * row[j]
    return sums
