"""Whether a fit is one, and what it leaves free, from a sample of its pairs on the host."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.base import Engine
from octree_cli.engines.jobs import REACH_PER_HEIGHT
from octree_cli.engines.transfer import to_host
from octree_cli.registration.icp import Stage, pairs_at
from octree_cli.registration.motion import NO_TWISTS, Body, Matrix, rows_along
from octree_cli.registration.scans import evenly
from octree_cli.runtime.arrays import namespace

_SAMPLES = 4096
_TRUSTED = 0.7  # or else the flattest quarter of the normals are
_AGREEING = 0.85  # the cosine between normals that agree
# A motion is free if its squared share along the normals is under the first, or if less than the
# second of that share is common to the normals of both clouds. The rest is their noise.
_LEAST_GRIP, _LEAST_COMMON = 1e-5, 0.3
_RESISTING = 0.25  # the squared share of a motion along a normal
_MOSTLY_A_SHIFT = 0.2  # the share of a motion that may be a turn about the source's centre


class Sample(NamedTuple):
    """Normals are of length 1, or 0."""

    points: Matrix
    normals: Matrix
    their_normals: Matrix
    heights: Matrix  # above the reference's planes, without sign
    is_covered: NDArray[np.bool_]  # whether the point is over the reference, and not past its edge
    trust: Matrix  # in the reference's normal
    own_trust: Matrix
    their_reaches: Matrix

    @classmethod
    def of(cls, engine: Engine, stage: Stage, pose: Matrix) -> Self:
        some = evenly(stage.points, min(len(stage.points), _SAMPLES))
        pairs = pairs_at(engine, stage._replace(points=stage.points[some]), pose)
        planes = [own[pairs.nearest] for own in stage.reference.planes]
        columns = pairs.points, stage.normals[some], *planes, pairs.distances
        table = to_host(namespace(some).column_stack(columns)).astype(np.float64)
        points, own, targets, theirs = np.split(table[:, :12], 4, axis=1)
        (own, own_trust), (theirs, trust) = _unit(own @ pose[:3, :3].T), _unit(theirs)
        heights, (reaches, distances) = abs(_dot(points - targets, theirs)), table[:, 12:].T
        is_covered = distances**2 - heights**2 <= reaches**2 + (REACH_PER_HEIGHT * heights) ** 2
        own *= np.copysign(1, _dot(own, theirs))[:, None]
        return cls(
            points, own, theirs, heights, is_covered & (trust > 0), trust, own_trust, reaches
        )

    @property
    def is_flat(self) -> NDArray[np.bool_]:
        """Only there does the source show a surface, and not foliage or an edge."""
        return _flatter(self.own_trust)

    def near(self, distances: Matrix | float) -> NDArray[np.bool_]:
        """The flat points that lie so near above a flat part of the reference."""
        return self.is_flat & self.is_covered & _flatter(self.trust) & (self.heights <= distances)

    def agreeing(self, tolerances: Matrix) -> NDArray[np.bool_]:
        is_turned = _dot(self.normals, self.their_normals) < _AGREEING
        return self.near(tolerances) & ~(is_turned & (self.own_trust > _TRUSTED))


def free_twists(sample: Sample, chosen: NDArray[np.bool_]) -> Matrix:
    """Columns that span the motions which keep the chosen points on the reference."""
    points, theirs, trust = (
        own[chosen] for own in (sample.points, sample.their_normals, sample.trust)
    )
    twists = Body.of(points).twists(NO_TWISTS)
    # A normal of the source that is not to be trusted is no second opinion.
    own = np.where(sample.own_trust[chosen, None] > _TRUSTED, sample.normals[chosen], theirs)
    ours, others = (rows_along(points, normals) @ twists for normals in (own, theirs))
    common = (ours.T * trust) @ others / trust.sum()
    grips, motions = np.linalg.eigh((common + common.T) / 2)
    noisy = trust @ (others @ motions) ** 2 / trust.sum()
    return np.asarray(twists @ motions[:, grips < np.maximum(_LEAST_GRIP, _LEAST_COMMON * noisy)])


def least_support(
    sample: Sample, agreeing: NDArray[np.bool_], near: NDArray[np.bool_], free: Matrix
) -> float:
    """Of the near pairs that resist some motion, the share that agree: the least for any motion.

    So a fit of the ground alone does not pass where there are walls too.
    """
    chosen, twists = near | agreeing, Body.of(sample.points[agreeing]).twists(free)
    rows = rows_along(sample.points[chosen], sample.their_normals[chosen]) @ twists
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1)  # or a few far pairs would decide
    own = rows[agreeing[chosen]]
    shares = np.linalg.eigvals(np.linalg.pinv(rows.T @ rows) @ (own.T @ own)).real
    return float(shares.min()) if len(shares) else 0.0


def share_resisting(points: Matrix, normals: Matrix, free: Matrix) -> float:
    """Of points whose normals are as long as their trust: those that free twists would lift off."""
    normals, trust = _unit(normals)
    lifts = (rows_along(points, normals) @ free)[_flatter(trust)]
    return float(((lifts**2).sum(axis=1) > _RESISTING).mean())


def names_of(free: Matrix, body: Body) -> list[str]:
    """Such as `shift along (1, 0, 0)`, for twists of this body."""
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


def _flatter(trust: Matrix) -> NDArray[np.bool_]:
    return np.asarray(trust >= min(_TRUSTED, np.quantile(trust, 0.75)))


def _unit(vectors: Matrix) -> tuple[Matrix, Matrix]:
    lengths = np.sqrt(_dot(vectors, vectors))
    return vectors / lengths.clip(1e-30)[:, None], lengths


def _dot(a: Matrix, b: Matrix) -> Matrix:
    return np.asarray(np.einsum("ij,ij->i", a, b))
