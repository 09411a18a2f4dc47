"""Normals and curvature, from the covariance of each point's neighbours."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from octree_cli.arrays import Array, as_position, namespace
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index, Lists
from octree_cli.errors import DataError
from octree_cli.jobs.defaults import NEIGHBOURS
from octree_cli.jobs.subject import Subject
from octree_cli.limits import require_count
from octree_cli.search.kinds import Ball, Nearest
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import reduced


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
    if k is not None and r is not None:
        raise DataError("give k or r, not both")
    if towards is not None and outward:
        raise DataError("give towards or outward, not both")
    require_count("k", k := NEIGHBOURS if k is None else k, least=3)
    search = Nearest(k) if r is None else Ball(float(r))
    viewpoint = None if towards is None else as_position(towards, "towards")
    if viewpoint is not None and not np.isfinite(viewpoint).all():
        raise DataError(f"towards must be three finite numbers, not {towards}")

    def estimate(engine: Engine, index: Index, own: Queries) -> list[Array]:
        centre = [c.mean(dtype=np.float64) for c in index.points.T] if outward else viewpoint
        return reduced(search, partial(_fit, centre, outward), engine, index, own)

    subject = Subject(cloud, device)
    return Normals(*map(subject.delivered, subject.search(estimate)))


def _fit(
    centre: Any, away: bool, engine: Engine, points: Array, piece: slice, lists: Lists
) -> tuple[Array, Array]:
    found, curvature = engine.jobs.fit_planes(points, piece, lists)
    facing = found[:, 2]
    if centre is not None:
        facing = sum((centre[a] - points[piece, a]) * found[:, a] for a in range(3))
    flipped = facing > 0 if away else facing < 0
    # Subtracting from zero leaves no -0.0 to be printed.
    return namespace(found).where(flipped[:, None], 0 - found, found + 0), curvature
