"""How far one cloud lies from another."""

import math
from typing import Any

import numpy as np

from octree_cli.arrays import Array, namespace, where_it_lives
from octree_cli.errors import DataError
from octree_cli.jobs.subject import Subject, device_for
from octree_cli.search.kinds import Nearest
from octree_cli.search.trees import searcher_of


def distance(cloud: Any, reference: Any, *, device: str | None = None) -> Array:
    """Each row's distance to the nearest point of `reference`; NaN for one that is not finite."""
    subject = Subject(cloud, device)
    queries, device = subject.in_input_order(), device_for(reference, device)
    distances = searcher_of(reference).nearest(Nearest(1), queries, device)[0].reshape(-1)
    with where_it_lives(distances):
        distances = namespace(distances).where(distances == math.inf, math.nan, distances)
    return subject.delivered(distances)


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
