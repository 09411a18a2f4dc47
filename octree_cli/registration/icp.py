"""Iterative closest points. Only an 8 by 8 matrix leaves the device in each iteration."""

import math
from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.jobs import Pairs
from octree_cli.registration.motion import NO_TWISTS, Body, Matrix, screw
from octree_cli.registration.scans import Level, Triangles
from octree_cli.runtime.arrays import Array

MOST_ITERATIONS = 50  # of one stage

_LEAST_STIFFNESS = 3e-6  # a motion with a smaller squared share along the normals is not made
_LONGEST_STEP = 0.25  # of the source's radius
_SCALE_IN_DEVIATIONS = 2.8
_SETTLED = 0.02  # of the residuals' deviation, for a step along the normals


class Stage(NamedTuple):
    """The source's points and the reference at one resolution, and the settings for ICP on them."""

    points: Array
    normals: Array
    reference: Level | Triangles
    # The robust weight's scale falls from `first_scale`, so that far parts pull at the start. Then
    # it follows the residuals, between `least_scale` and `most_scale`.
    first_scale: float
    most_scale: float
    least_scale: float
    tolerance: float  # a step that moves the points by less ends the stage


class Fit(NamedTuple):
    pose: Matrix
    iterations: int = 0
    has_converged: bool = False
    deviation: float = math.inf  # of the residuals, by their weights


def iterate(engine: Engine, stage: Stage, body: Body, start: Fit, free: Matrix = NO_TWISTS) -> Fit:
    """The fit after point-to-plane ICP. `body` is the source's. No step follows a `free` twist."""
    pose, deviation, scale = start.pose, math.inf, stage.first_scale
    for iteration in range(1, MOST_ITERATIONS + 1):
        pairs = pairs_at(engine, stage, pose)
        sums = engine.jobs.sum_pairs(pairs, stage.reference.planes, pose, scale)
        # Weighted sums of the products of a pair's row: six for the Jacobian, its residual, and 1.
        if not (weight := sums[7, 7]) > 0:
            break
        twists = body.at(pose).twists(free)
        stiffness, motions = np.linalg.eigh(twists.T @ sums[:6, :6] @ twists / weight)
        is_constrained = stiffness > _LEAST_STIFFNESS
        stiffness, twists = stiffness[is_constrained], twists @ motions[:, is_constrained]
        amounts = -(sums[:6, 6] / weight) @ twists / stiffness
        length, along_normals = np.linalg.norm(amounts), math.sqrt(amounts**2 @ stiffness)
        pose = screw(twists @ amounts / max(length / (_LONGEST_STEP * body.radius), 1)) @ pose

        deviation = math.sqrt(max(sums[6, 6] / weight - along_normals**2, 0))
        fitting = min(max(_SCALE_IN_DEVIATIONS * deviation, stage.least_scale), stage.most_scale)
        # With few pairs, a change of partners alone moves the fit by this much.
        jitter = max(_SETTLED, math.sqrt(6 / weight)) * deviation
        if scale <= 1.25 * fitting and (length < stage.tolerance or along_normals < jitter):
            return Fit(pose, start.iterations + iteration, True, deviation)
        scale = fitting if scale <= stage.most_scale else max(0.7 * scale, stage.most_scale)
    return Fit(pose, start.iterations + iteration, False, deviation)


def pairs_at(engine: Engine, stage: Stage, pose: Matrix) -> Pairs:
    """The source's points at a pose, each with its nearest point or triangle of the reference."""
    points = engine.jobs.move(stage.points, pose)
    distances, nearest = stage.reference.nearest(engine, points)
    return Pairs(points, stage.normals, nearest, distances)
