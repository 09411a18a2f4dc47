"""The motions that a shape leaves free, as along a plane or a pipe."""

import numpy as np
from numpy.typing import NDArray

from octree_cli.registration.motion import NO_TWISTS, Body, Matrix, jacobian, moved, screw
from octree_cli.registration.sample import Sample, unit_and_length, well_trusted

# A motion's stiffness is the mean squared share of it that goes along the normals. It is free if
# that is tiny, or if too little of it is common to both clouds' normals: the rest is their noise.
_LEAST_STIFFNESS, _LEAST_COMMON = 1e-5, 0.3
_NOISE_IN_HEIGHTS = 4  # noise tilts two patches apart by less than so many median heights a reach
_UNDOING_STEPS = 8
_RESISTING = 0.25  # the squared share of a motion along a normal
_MOSTLY_A_SHIFT = 0.2  # the share of a motion that may be a turn about the source's centre


def free_twists(sample: Sample, chosen: NDArray[np.bool_]) -> Matrix:
    """Columns that span the motions which keep the chosen points on the reference."""
    points, trust = sample.points[chosen], sample.trust[chosen]
    theirs = sample.their_normals[chosen]
    twists = Body.of(points).twists(NO_TWISTS)
    own = _second_opinions(sample, chosen)
    ours, others = (jacobian(points, normals) @ twists for normals in (own, theirs))
    common = (ours.T * trust) @ others / trust.sum()
    stiffness, motions = np.linalg.eigh((common + common.T) / 2)
    noisy = trust @ (others @ motions) ** 2 / trust.sum()
    return np.asarray(
        twists @ motions[:, stiffness < np.maximum(_LEAST_STIFFNESS, _LEAST_COMMON * noisy)]
    )


def _second_opinions(sample: Sample, chosen: NDArray[np.bool_]) -> Matrix:
    """For the chosen pairs, normals that share the reference's shape and not its noise.

    They are the source's where it has good ones, and else the reference's a little to one side.
    Where those differ by more than noise can explain, the reference's own normal stands.
    """
    theirs, beside = sample.their_normals[chosen], sample.normals_beside[chosen]
    most_tilt = _NOISE_IN_HEIGHTS * np.median(sample.heights[chosen]) / sample.their_reaches[chosen]
    is_shape = np.linalg.norm(theirs - beside, axis=1) > most_tilt
    of_reference = np.where(is_shape[:, None], theirs, beside)
    return np.where(sample.is_trusted[chosen, None], sample.normals[chosen], of_reference)


def share_resisting(points: Matrix, normals: Matrix, free: Matrix) -> float:
    """The share of flat points that the free twists would lift off their planes.

    Each normal's length is its trust.
    """
    normals, trust = unit_and_length(normals)
    lifts = (jacobian(points, normals) @ free)[well_trusted(trust)]
    return float(((lifts**2).sum(axis=1) > _RESISTING).mean())


def without_free_motion(pose: Matrix, start: Matrix, free: Matrix, points: Matrix) -> Matrix:
    """The pose, moved by free twists until the points are as near to their start as they can be."""
    starts, axes = moved(points, start), np.tile(np.eye(3), (len(points), 1))
    for _ in range(_UNDOING_STEPS):
        now = moved(points, pose)
        rows = jacobian(now.repeat(3, axis=0), axes) @ free
        pose = screw(free @ np.linalg.lstsq(rows, (starts - now).ravel())[0]) @ pose
    return pose


def motion_names(free: Matrix, body: Body) -> list[str]:
    """The names of a body's free twists, such as `shift along (1, 0, 0)`."""
    if not free.size:
        return []
    shifts = free[3:] + np.cross(free[:3].T, body.centre).T
    twists = np.linalg.qr(np.vstack([free[:3] * body.radius, shifts]))[0]
    _, turning, motions = np.linalg.svd(twists[:3])
    turns, twists = int((turning > _MOSTLY_A_SHIFT).sum()), twists @ motions.T
    kinds = {"shift along": twists[3:, turns:], "turn about": twists[:3, :turns]}
    return [
        "{} ({:g}, {:g}, {:g})".format(kind, *axis.round(2) + 0)
        for kind, directions in kinds.items()
        for axis in _plainest(directions)
    ]


def _plainest(directions: Matrix) -> list[Matrix]:
    """Unit vectors with the same span, as near to the axes as they can be."""
    basis = np.linalg.qr(directions)[0]
    projection, found = basis @ basis.T, []
    for _ in directions.T:
        axis = int(projection.diagonal().round(2).argmax())
        found.append(projection[axis] / np.sqrt(projection[axis, axis]))
        projection -= np.outer(found[-1], found[-1])
    return found
