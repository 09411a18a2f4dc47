"""How far one cloud lies from another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.jobs.job import Facts, Outcome, Parts, Report, SpatialJob, Surroundings, adding
from octree_cli.jobs.percentiles import percentiles
from octree_cli.jobs.pieces import Piece, Values
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace, on_its_device
from octree_cli.runtime.checks import (
    require_distance,
)
from octree_cli.runtime.errors import DataError
from octree_cli.space.rounding import Reach, rounding_of

_STATISTICS = "mean", "rms", "median", "p95", "max"
_PERCENTILES = 50, 95


def distance(cloud: Any, reference: Any, *, device: str | None = None) -> Array:
    """Each row's distance to the nearest point of `reference`; NaN for one that is not finite."""
    return _distances(Subject(cloud, device), Subject(reference, device, cloud))


def _distances(subject: Subject, reference: Subject) -> Array:
    distances = reference.nearest(1, subject.in_input_order())[0].reshape(-1)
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
        median, high = xp.percentile(finite, _PERCENTILES).tolist()
        mean, square, most = (float(x) for x in (finite.mean(), (finite**2).mean(), finite.max()))
    return dict(zip(_STATISTICS, (mean, math.sqrt(square), median, high, most), strict=True))


@dataclass(frozen=True)
class Distance(SpatialJob):
    reference: str  # the path of a cloud, a folder of clouds or a tree
    tolerance: float | None = None

    def __post_init__(self) -> None:
        require_distance("tolerance", self.tolerance)

    def values(self, subject: Subject, reference: Subject | None) -> Values:
        assert reference
        distances = _distances(subject, reference) if subject.rows else np.zeros(0, subject.dtype)
        if self.tolerance is None:
            return {"distance": distances}
        # A point at the tolerance, to within the coordinates' rounding, is not over it.
        rows = np.flatnonzero(is_over := distances > np.float64(self.tolerance))
        points = subject.in_input_order()[rows]
        points = reference.metric.cartesian(points) if reference.metric else points
        reach = Reach.of(float(self.tolerance), rounding_of(subject.dtype, reference.dtype))
        is_over[rows] = distances[rows] > reach.around(points)
        return {"distance": distances, "is_over": is_over}

    def facts(self, values: Values) -> Facts:
        distances = values["distance"]
        return distance_statistics(distances) if len(distances) else dict.fromkeys(_STATISTICS)

    def across(self, parts: Parts) -> Facts:
        parts.measure(self.values, Surroundings(nearest=1))
        count, (sums, squares, most) = parts.bounds.finite, zip(*parts.each(_sums), strict=True)
        mean, rms = math.fsum(sums) / count, math.sqrt(math.fsum(squares) / count)
        median, high = percentiles(parts, "distance", _PERCENTILES)
        return dict(zip(_STATISTICS, (mean, rms, median, high, max(most)), strict=True))

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        fields = {"distance": values["distance"]}
        if self.tolerance is None:
            return adding(cloud, fields)
        measured = np.count_nonzero(~np.isnan(values["distance"]))
        return adding(cloud, fields, over_tolerance=values["is_over"].sum(), measured=measured)

    def report(self, facts: Facts, rows: int) -> Report:
        shown = {name: value for name, value in facts.items() if name != "measured"}
        if not (over := facts.get("over_tolerance")):
            return Report(shown)
        note = f"{over:,} of {facts['measured']:,} points lie over {self.tolerance:g} away"
        return Report(shown, [note], has_passed=False)

    def reference_path(self) -> str:
        return self.reference


def _sums(piece: Piece) -> tuple[float, float, float]:
    distances = piece.values["distance"].astype(np.float64)
    return float(distances.sum()), float((distances**2).sum()), float(distances.max())
