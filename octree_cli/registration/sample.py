"""A sample of a fit's pairs, on the host."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.base import Engine
from octree_cli.engines.jobs import REACH_PER_HEIGHT
from octree_cli.engines.transfer import to_host
from octree_cli.registration.icp import Stage, pairs_at
from octree_cli.registration.motion import Matrix
from octree_cli.registration.scans import stratified_sample
from octree_cli.runtime.arrays import namespace
from octree_cli.space.vectors import row_dots

_SAMPLES = 2048
_ASIDE = 1.5  # reaches, at which two patches share too few points for their noise to agree
_TRUSTED = 0.7  # the least trust in a normal that counts as good
_AGREEING = 0.85  # the cosine between normals that agree


class Sample(NamedTuple):
    """Source points at a pose, each beside its nearest plane. Normals have length 1 or 0."""

    points: Matrix
    normals: Matrix
    their_normals: Matrix
    heights: Matrix  # above the reference's planes, without sign
    is_covered: NDArray[np.bool_]  # whether the point is over the reference, and not past its edge
    trust: Matrix  # in the reference's normal
    own_trust: Matrix
    their_reaches: Matrix
    normals_beside: Matrix  # the reference's, a little to one side

    @classmethod
    def of(cls, engine: Engine, stage: Stage, pose: Matrix) -> Self:
        some = stratified_sample(stage.points, _SAMPLES)
        pairs = pairs_at(engine, stage._replace(points=stage.points[some]), pose)
        planes = [own[pairs.nearest] for own in stage.reference.planes]
        columns = pairs.points, stage.normals[some], *planes, pairs.distances
        table = to_host(namespace(some).column_stack(columns)).astype(np.float64)
        points, own, targets, theirs = np.split(table[:, :12], 4, axis=1)
        own, own_trust = unit_and_length(own @ pose[:3, :3].T)
        theirs, trust = unit_and_length(theirs)
        heights = abs(row_dots(points - targets, theirs))
        reaches, distances = table[:, 12:].T
        is_covered = distances**2 - heights**2 <= reaches**2 + (REACH_PER_HEIGHT * heights) ** 2
        own *= np.copysign(1, row_dots(own, theirs))[:, None]
        is_covered &= trust > 0
        beside = _normals_at(engine, stage, targets + _ASIDE * reaches[:, None] * _tangents(theirs))
        beside *= np.copysign(1, row_dots(beside, theirs))[:, None]
        return cls(points, own, theirs, heights, is_covered, trust, own_trust, reaches, beside)

    @property
    def is_trusted(self) -> NDArray[np.bool_]:
        return self.own_trust > _TRUSTED

    @property
    def is_flat(self) -> NDArray[np.bool_]:
        """Whether the source shows a surface at each point, and not foliage or an edge."""
        return well_trusted(self.own_trust)

    def near(self, distances: Matrix | float) -> NDArray[np.bool_]:
        """Whether each point is flat, and within `distances` above a flat part of the reference."""
        return (
            self.is_flat & self.is_covered & well_trusted(self.trust) & (self.heights <= distances)
        )

    def agreeing(self, tolerances: Matrix) -> NDArray[np.bool_]:
        """Whether each point is `near` the reference, with no trusted normal that disagrees."""
        is_turned: NDArray[np.bool_] = row_dots(self.normals, self.their_normals) < _AGREEING
        return self.near(tolerances) & ~(is_turned & self.is_trusted)


def _tangents(normals: Matrix) -> Matrix:
    """Unit vectors in all directions, and the same ones on every run."""
    directions = np.random.default_rng(0).normal(size=normals.shape)
    return unit_and_length(np.cross(normals, directions))[0]


def _normals_at(engine: Engine, stage: Stage, positions: Matrix) -> Matrix:
    _, nearest = stage.reference.nearest(engine, engine.adopt(positions.astype(stage.points.dtype)))
    return unit_and_length(to_host(stage.reference.planes.normals[nearest]).astype(np.float64))[0]


def well_trusted(trust: Matrix) -> NDArray[np.bool_]:
    """Whether each normal is good, or at least among the best quarter."""
    return np.asarray(trust >= min(_TRUSTED, np.sort(trust)[3 * len(trust) // 4]))


def unit_and_length(vectors: Matrix) -> tuple[Matrix, Matrix]:
    lengths = np.sqrt(row_dots(vectors, vectors))
    return vectors / lengths.clip(1e-30)[:, None], lengths
