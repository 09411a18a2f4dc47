"""Statistical and radius outliers."""

import math
from typing import Any

import numpy as np

from octree_cli.arrays import Array, namespace
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index, Lists
from octree_cli.errors import DataError
from octree_cli.jobs.defaults import DEVIATIONS, MIN_NEIGHBOURS, NEIGHBOURS
from octree_cli.jobs.subject import Subject
from octree_cli.limits import require_count
from octree_cli.search.kinds import Ball, Nearest
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import reduced


def denoise(
    cloud: Any,
    k: int | None = None,
    std: float | None = None,
    *,
    r: float | None = None,
    min_neighbours: int | None = None,
    device: str | None = None,
) -> Array:
    """The rows that are finite and not outliers, ascending.

    A point is an outlier if its mean distance to the `k` nearest others (16) is more than `std`
    standard deviations (2) above the cloud's mean of those; or, given `r`, if fewer than
    `min_neighbours` others (2) lie within that.
    """
    if (r is None and min_neighbours is not None) or (r is not None and (k, std) != (None, None)):
        raise DataError("give k and std, or r and min_neighbours")
    deviations = DEVIATIONS if std is None else float(std)
    if not 0 <= deviations < math.inf:
        raise DataError(f"std must be a number, 0 or more, not {std}")
    require_count(
        "min_neighbours", least := MIN_NEIGHBOURS if min_neighbours is None else min_neighbours
    )
    nearest = Nearest(NEIGHBOURS if k is None else k, exclude_self=True)

    def kept(engine: Engine, index: Index, own: Queries) -> Array:
        xp = namespace(index.rows)
        if r is not None:
            counts = Ball(float(r), least, exclude_self=True).counts(engine, index, own)
            return xp.flatnonzero(counts == least)
        if len(index.rows) == 1:
            return index.rows.astype(np.int64)
        (means,) = reduced(nearest, _mean_distances, engine, index, own)
        finite = means[~xp.isnan(means)] if own.dropped else means
        # Where all are equal, their mean may round to less.
        mean = xp.maximum(finite.mean(), finite.min())
        deviation = xp.sqrt(xp.square(finite - mean).sum() / (len(finite) - 1))
        return xp.flatnonzero(means <= mean + deviations * deviation)

    subject = Subject(cloud, device)
    return subject.delivered(subject.search(kept))


def _mean_distances(engine: Engine, points: Array, piece: slice, lists: Lists) -> tuple[Array]:
    return (lists.distances.reshape(-1, lists.longest).mean(axis=1, dtype=np.float64),)
