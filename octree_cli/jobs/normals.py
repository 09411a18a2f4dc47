"""Normals and curvature, from the covariance of each point's neighbours."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.metric import Metric
from octree_cli.cloud.names import NORMALS
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import as_position, to_host
from octree_cli.jobs.defaults import NEIGHBOURS
from octree_cli.jobs.job import Context, Job, Outcome, Report, adding
from octree_cli.jobs.strays import stray_places
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import (
    at_most_one,
    refusal,
    require_count,
    require_distance,
)
from octree_cli.search.kinds import Ball, Fitted, Nearest
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import by_row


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
    device: str | None = None,
) -> Normals:
    """Each row's unit normal and curvature as float32, or NaN where its neighbours fix no plane.

    The neighbours are the `k` nearest points (16 by default) or those within `r`, the point itself
    included. Normals point up, or `towards` a position, or `outward` from the cloud's centroid.
    """
    return EstimateNormals(k, r, towards, outward).normals(Subject(cloud, device))


@dataclass(frozen=True)
class EstimateNormals(Job):
    k: int | None = None
    r: float | None = None
    towards: Any = None
    outward: bool = False
    up: bool = False  # the default, which may also be asked for

    def __post_init__(self) -> None:
        at_most_one(k=self.k, r=self.r)
        at_most_one(up=self.up, towards=self.towards, outward=bool(self.outward))
        require_count("k", self.k, least=3)
        require_distance("r", self.r)
        if self.towards is not None and not np.isfinite(self._viewpoint()).all():
            raise refusal("towards", "three finite numbers", self.towards)

    def normals(self, subject: Subject) -> Normals:
        if subject.is_empty:
            normals, curvature = np.zeros((0, 3), np.float32), np.zeros(0, np.float32)
        else:
            normals, curvature = subject.search(partial(self._estimate, subject.metric))
        if subject.metric and not subject.is_empty:
            normals = subject.metric.local_directions(to_host(normals), subject.in_input_order())
            if self.towards is None and not self.outward:
                normals = _flipped(normals, normals[:, 2] < 0)
        return Normals(*map(subject.beside_points, (normals, curvature)))

    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        normals, curvature = self.normals(context.subject(cloud))
        fields = dict(zip(NORMALS, normals.T, strict=True)) | {"curvature": curvature}
        missing = int(np.isnan(curvature).sum())
        note = f"{missing:,} of {len(cloud):,} points fix no plane; they have NaN"
        return adding(cloud, fields, Report({"without_normal": missing}, [note] if missing else []))

    def _viewpoint(self) -> Any:
        return None if self.towards is None else as_position(self.towards, "towards")

    def _estimate(
        self, metric: Metric | None, engine: Engine, index: Index, own: Queries
    ) -> list[Array]:
        search = Nearest(self.k or NEIGHBOURS) if self.r is None else Ball(float(self.r))
        centre = self._viewpoint()
        if metric and centre is not None:
            (centre,) = metric.cartesian(centre[None])
        if self.outward:
            points, strays = index.points, stray_places(index)
            points = namespace(points).delete(points, strays, axis=0) if len(strays) else points
            centre = [column.mean(dtype=np.float64) for column in points.T]
        pieces = search.shapes(engine, index, own, in_full=False)
        return by_row(engine, own, (_oriented(piece, centre, self.outward) for piece in pieces))


def _oriented(fitted: Fitted, centre: Any, away: bool) -> tuple[Batch, list[Array]]:
    """Normals that face `centre`, or away from it, or else upwards; and the curvatures."""
    batch, (found, curvature, *_), _ = fitted
    facing = found[:, 2]
    if centre is not None:
        facing = sum((centre[a] - batch.points[:, a]) * found[:, a] for a in range(3))
    return batch, [_flipped(found, facing > 0 if away else facing < 0), curvature]


def _flipped(normals: Array, which: Array) -> Array:
    # Subtracting from zero leaves no -0.0 to be printed.
    return namespace(normals).where(which[:, None], 0 - normals, normals + 0)
