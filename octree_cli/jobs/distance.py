"""How far one cloud lies from another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem, common_system
from octree_cli.cloud.metric import metric_for
from octree_cli.jobs.job import Context, Job, Outcome, Report, adding
from octree_cli.jobs.subject import Subject, device_for
from octree_cli.runtime.arrays import Array, namespace, on_its_device
from octree_cli.runtime.checks import (
    require_distance,
)
from octree_cli.runtime.errors import DataError
from octree_cli.search.kinds import Nearest
from octree_cli.space.rounding import Reach, rounding_of
from octree_cli.survey.searchers import searcher_of

_STATISTICS = "mean", "rms", "median", "p95", "max"


def distance(cloud: Any, reference: Any, *, device: str | None = None) -> Array:
    """Each row's distance to the nearest point of `reference`; NaN for one that is not finite."""
    subject, searcher = Subject(cloud, device), searcher_of(reference, cloud)
    queries, device = subject.in_input_order(), device_for(reference, device)
    distances = searcher.nearest(Nearest(1), queries, device)[0].reshape(-1)
    with on_its_device(distances):
        distances = namespace(distances).where(distances == math.inf, math.nan, distances)
    return subject.beside_points(distances)


def distance_statistics(distances: Array) -> dict[str, float]:
    """The mean, RMS, median, 95th percentile and maximum of the distances that are not NaN."""
    xp = namespace(distances)
    with on_its_device(distances):
        finite = distances[~xp.isnan(distances)].astype(np.float64, copy=False)
        if not len(finite):
            raise DataError("no point has finite coordinates")
        median, high = xp.percentile(finite, [50, 95]).tolist()
        mean, square, most = (float(x) for x in (finite.mean(), (finite**2).mean(), finite.max()))
    return dict(zip(_STATISTICS, (mean, math.sqrt(square), median, high, most), strict=True))


@dataclass(frozen=True)
class Distance(Job):
    reference: str  # the path of a cloud, a folder of clouds or a tree
    tolerance: float | None = None

    def __post_init__(self) -> None:
        require_distance("tolerance", self.tolerance)

    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        reference = context.open(self.reference)
        heads = reference.heads(with_fields=False)
        system = common_system((one.name, one.system) for one in (cloud, *heads))
        distances, facts = np.zeros(0, cloud.points.dtype), dict[str, Any].fromkeys(_STATISTICS)
        if len(cloud):
            distances = distance(cloud, reference.tree_or_cloud(), device=context.device)
            facts |= distance_statistics(distances)
        notes = []
        if self.tolerance is not None:
            facts["over_tolerance"] = over = self._count_over(distances, cloud, heads, system)
            measured = np.count_nonzero(~np.isnan(distances))
            if over:
                notes.append(f"{over:,} of {measured:,} points lie over {self.tolerance:g} away")
        return adding(cloud, {"distance": distances}, Report(facts, notes, has_passed=not notes))

    def other_inputs(self) -> list[str]:
        return [self.reference]

    def _count_over(
        self, distances: Array, cloud: Cloud, heads: list[Cloud], system: ReferenceSystem | None
    ) -> int:
        """A point at the tolerance, to within the coordinates' rounding, is not over it."""
        tolerance, metric = float(self.tolerance or 0), metric_for(system, cloud.points)
        rows = np.flatnonzero(distances > np.float64(tolerance))
        points = metric.cartesian(cloud.points[rows]) if metric else cloud.points[rows]
        reach = Reach.of(tolerance, rounding_of(*(one.points.dtype for one in (cloud, *heads))))
        return int(np.count_nonzero(distances[rows] > reach.around(points)))
