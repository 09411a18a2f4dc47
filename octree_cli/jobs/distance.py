"""How far one cloud lies from another."""

import math
from typing import Any

import numpy as np

from octree_cli.arrays import Array, namespace, where_it_lives
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.errors import DataError
from octree_cli.jobs.subject import Subject
from octree_cli.search.kinds import Nearest
from octree_cli.search.queries import Queries


def distance(cloud: Any, reference: Any, *, device: str | None = None) -> Array:
    """Each row's distance to the nearest point of `reference`; NaN for one that is not finite."""

    def measure(engine: Engine, index: Index, queries: Queries) -> Array:
        distances = Nearest(1).table(engine, index, queries)[0].reshape(-1)
        if queries.dropped:
            distances[distances == math.inf] = math.nan
        return distances

    subject = Subject(cloud, device)
    return subject.delivered(Subject(reference, device).search(measure, subject.in_input_order()))


def distance_statistics(distances: Array) -> dict[str, float]:
    """The mean, RMS, median, 95th percentile and maximum of the distances that are not NaN."""
    xp = namespace(distances)
    with where_it_lives(distances):
        finite = distances[~xp.isnan(distances)].astype(np.float64, copy=False)
        if not len(finite):
            raise DataError("no point has finite coordinates")
        median, high = xp.percentile(finite, [50, 95]).tolist()
        mean, square, most = (float(x) for x in (finite.mean(), (finite**2).mean(), finite.max()))
    return {"mean": mean, "rms": math.sqrt(square), "median": median, "p95": high, "max": most}
