"""Normals and curvature, from the covariance of each point's neighbours."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.metric import Metric
from octree_cli.cloud.names import NORMALS
from octree_cli.engines import effort
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import as_position, to_host
from octree_cli.jobs.defaults import NEIGHBOURS
from octree_cli.jobs.job import Facts, Outcome, Parts, Report, SpatialJob, Surroundings, adding
from octree_cli.jobs.pieces import IndexPieces, Piece, Pieces, Values
from octree_cli.jobs.strays import Box, ordinary_box
from octree_cli.jobs.subject import Subject
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.checks import (
    at_most_one,
    refusal,
    require_count,
    require_distance,
)
from octree_cli.runtime.errors import Option, OptionError, Phrase
from octree_cli.runtime.indexing import take_rows
from octree_cli.search.index import make_index
from octree_cli.search.kinds import MOST_TIES, Ball, Fitted, Nearest
from octree_cli.search.order import are_distinct
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import by_row
from octree_cli.space.bounds import is_inside
from octree_cli.surface.orientation import consistent_normals, flipped
from octree_cli.surface.patches import are_strays, fit_patches


class Normals(NamedTuple):
    normals: Array  # (n, 3)
    curvature: Array  # the least variance over the sum of all three: 0 on a plane, at most 1/3


def normals(
    cloud: Any,
    k: int | None = None,
    r: float | None = None,
    *,
    towards: Any = None,
    outward: bool = False,
    consistent: bool = False,
    device: str | None = None,
) -> Normals:
    """Each row's unit normal and curvature as float32, or NaN where its neighbours fix no plane.

    The neighbours are the `k` nearest points (16 by default) or those within `r`, the point itself
    included. Normals point up, or `towards` a position, or `outward` from the cloud's centroid.
    `consistent` ones agree with their neighbours, and face out of each part, or up if it is open.
    """
    job = EstimateNormals(k, r, towards, outward, consistent=consistent)
    return Normals(**job.values(Subject(cloud, device), None))


@dataclass(frozen=True)
class EstimateNormals(SpatialJob):
    k: int | None = None
    r: float | None = None
    towards: Any = None
    outward: bool = False
    up: bool = False  # the default, which may also be asked for
    consistent: bool = False

    def __post_init__(self) -> None:
        at_most_one(k=self.k, r=self.r)
        outward, consistent = bool(self.outward), bool(self.consistent)
        at_most_one(up=self.up, towards=self.towards, outward=outward, consistent=consistent)
        require_count("k", self.k, least=3)
        require_distance("r", self.r)
        viewpoint_of(self.towards)

    def effort(self) -> int:
        return effort.of_search(self.k) * (3 if self.consistent else 1)

    def values(self, subject: Subject, reference: Subject | None, centroid: Any = None) -> Values:
        """`centroid` is that of the whole cloud, if the subject is a part."""
        normals, curvature = np.zeros((0, 3), np.float32), np.zeros(0, np.float32)
        if subject.rows and self.consistent:
            orient = partial(self._consistent, subject.frame.up)
            normals, curvature = subject.search(orient, None, effort.LEAST_FOR_A_SURFACE)
        elif subject.rows:
            estimate = partial(self._estimate, subject.metric, centroid)
            normals, curvature = subject.search(estimate, None, effort.least_for(self.k))
        if subject.metric and subject.rows:
            normals = subject.metric.local_directions(to_host(normals), subject.in_input_order())
            if self.towards is None and not (self.outward or self.consistent):
                normals = flipped(normals, normals[:, 2] < 0)
        return Normals(*map(subject.beside_points, (normals, curvature)))._asdict()

    def require_divisible(self) -> None:
        if self.consistent:
            raise OptionError(
                Phrase("{} needs the whole cloud in one process", Option("consistent")),
                Phrase("leave out {}", Option("scheduler")),
            )

    def across(self, parts: Parts) -> Facts:
        centroid = _centroid(parts) if self.outward else None
        needed = Surroundings(self.r, self.k or NEIGHBOURS, MOST_TIES)
        parts.measure(partial(self.values, centroid=centroid), needed)
        return {}

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        normals, curvature = Normals(**values)
        fields = dict(zip(NORMALS, normals.T, strict=True)) | {"curvature": curvature}
        return adding(cloud, fields, without_normal=np.isnan(curvature).sum())

    def report(self, facts: Facts, rows: int) -> Report:
        missing = facts["without_normal"]
        note = f"{missing:,} of {rows:,} points fix no plane; they have NaN"
        return Report(facts, [note] if missing else [])

    def _search(self) -> Nearest | Ball:
        return Nearest(self.k or NEIGHBOURS) if self.r is None else Ball(float(self.r))

    def _consistent(self, up: Array, engine: Engine, index: Index, own: Queries) -> list[Array]:
        """Duplicate points would crowd out the voters, so only the first of them takes part."""
        xp, patches = namespace(index.rows), fit_patches(engine, index, self._search())
        firsts = xp.flatnonzero(is_distinct := are_distinct(index.points))
        distinct, theirs = index, patches
        if len(firsts) < len(index.rows):
            distinct = make_index(engine, take_rows(index.points, firsts), index.rows[firsts])
            theirs = patches.take(firsts)
        found = consistent_normals(
            engine, distinct, theirs, are_strays(engine, distinct, theirs), up
        )
        if distinct is not index:
            found = take_rows(found, is_distinct.cumsum() - 1)
        return by_row(engine, own, [(Batch(index.points, index.rows), [found, patches.curvature])])

    def _estimate(
        self, metric: Metric | None, centroid: Any, engine: Engine, index: Index, own: Queries
    ) -> list[Array]:
        centre = viewpoint_of(self.towards, metric)
        if self.outward:
            centre = _centroid(IndexPieces(index, {})) if centroid is None else centroid
        pieces = self._search().shapes(engine, index, own, in_full=False)
        return by_row(engine, own, (oriented(piece, centre, self.outward) for piece in pieces))


def viewpoint_of(towards: Any, metric: Metric | None = None) -> Any:
    """The position that normals face, if any, in true lengths. It must be finite."""
    if towards is None:
        return None
    if not np.isfinite(position := as_position(towards, "towards")).all():
        raise refusal("towards", "three finite numbers", towards)
    return metric.cartesian(position[None])[0] if metric else position


def _centroid(pieces: Pieces) -> Array:
    """Of all points but the strays."""
    count, *sums = np.sum(pieces.each(partial(_sums, ordinary_box(pieces))), axis=0)
    return np.array(sums) / count


def _sums(box: Box | None, piece: Piece) -> list[float]:
    points = piece.points if box is None else piece.points[is_inside(piece.points, box)]
    return [len(points), *(float(column.sum(dtype=np.float64)) for column in points.T)]


def oriented(fitted: Fitted, centre: Any, away: bool) -> tuple[Batch, list[Array]]:
    """Normals that face `centre`, or away from it, or else upwards; and the curvatures."""
    batch, (found, curvature, *_), _ = fitted

    def turned(block: slice) -> Array:
        own, points = found[block], batch.points[block]
        facing = own[:, 2]
        if centre is not None:
            facing = sum((centre[a] - points[:, a]) * own[:, a] for a in range(3))
        return flipped(own, facing > 0 if away else facing < 0)

    return batch, [by_blocks(turned, found, parallel.SMALLEST_PART), curvature]
