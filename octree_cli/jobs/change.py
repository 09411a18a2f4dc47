"""The change between two epochs along the normals: M3C2 (Lague et al., 2013)."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.metric import Geographic, Metric
from octree_cli.cloud.selection import EVERY_POINT, Selection
from octree_cli.engines import effort
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import in_precision
from octree_cli.jobs.defaults import MIN_POINTS
from octree_cli.jobs.density import spacing_of
from octree_cli.jobs.job import Facts, Outcome, Parts, Report, SpatialJob, Surroundings, adding
from octree_cli.jobs.normals import oriented, viewpoint_of
from octree_cli.jobs.pieces import IndexPieces, Pieces, Values
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.checks import refusal, require_count, require_size
from octree_cli.search.index import node_moments
from octree_cli.search.kinds import Ball, Fitted
from octree_cli.search.queries import Queries
from octree_cli.search.reduction import by_row
from octree_cli.space.rounding import Reach

_Z_95 = 1.96
_RADIUS_IN_SPACINGS = 3  # so that a cylinder holds about 28 points of the sparser epoch
_NORMAL_RADIUS_IN_RADII, _MAX_DISTANCE_IN_RADII = 2, 5
_SIZES = "normal_radius", "radius", "max_distance"
_TYPES = {
    "change": "f4",
    "detection_level": "f4",
    "significant": "?",
    "count_before": "i4",
    "count_after": "i4",
}


class Change(NamedTuple):
    """The result of `change`. Its arrays have a row for each core point."""

    change: Array
    detection_level: Array
    significant: Array
    count_before: Array
    count_after: Array
    normal_radius: float
    radius: float
    max_distance: float


class _Measured(Values):
    """The values of the core points, and the sizes with which they were measured."""

    sizes: Facts


def change(
    before: Any,
    after: Any,
    normal_radius: float | None = None,
    radius: float | None = None,
    max_distance: float | None = None,
    *,
    core: Any = None,
    registration_error: float = 0.0,
    min_points: int = MIN_POINTS,
    towards: Any = None,
    device: str | None = None,
) -> Change:
    """How far the surface moved along its normal at each point of `before`, or of `core`.

    The normal is fitted to `before` within `normal_radius`, and points up or `towards` a position.
    Each epoch is averaged in a cylinder of `radius` that reaches `max_distance` either way. By
    default these follow the points' spacing. With under `min_points` of either, the change is NaN.
    """
    sizes = normal_radius, radius, max_distance
    job = MeasureChange("", *sizes, registration_error, min_points, towards)
    subject = Subject(before if core is None else core, device)
    if core is not None:
        subject.among = Subject(before, device, core)
    values = job.values(subject, Subject(after, device, before))
    return Change(*(values[name] for name in _TYPES), **values.sizes)


@dataclass(frozen=True)
class MeasureChange(SpatialJob):
    after: str
    normal_radius: float | None = None
    radius: float | None = None
    max_distance: float | None = None
    registration_error: float = 0.0
    min_points: int = MIN_POINTS
    towards: Any = None
    before: tuple[str, ...] = ()  # if the job's own points are only the core points
    selection: Selection = EVERY_POINT  # of both epochs

    def __post_init__(self) -> None:
        for name in _SIZES:
            require_size(name, getattr(self, name))
        require_count("min_points", self.min_points, least=2)
        if not 0 <= self.registration_error < math.inf:
            raise refusal("registration_error", "a number, 0 or more", self.registration_error)
        viewpoint_of(self.towards)

    def effort(self) -> int:
        return effort.CYLINDERS

    def values(self, subject: Subject, reference: Subject | None) -> _Measured:
        assert reference
        found, sized = list[Array](), self
        if subject.rows:
            before = subject.among or subject
            queries = subject.in_input_order() if subject.among else None
            # Any of the clouds may be the only one that declares the system.
            before.metric = reference.metric = before.metric or reference.metric
            measure = partial(self._measure, before.metric, reference)
            found, sized = before.search(measure, queries, effort.LEAST_TO_LIST)
        found = found or [
            np.full(subject.rows, np.nan if kind == "f4" else 0, kind) for kind in _TYPES.values()
        ]
        values = _Measured(zip(_TYPES, map(subject.beside_points, found), strict=True))
        values.sizes = sized._sizes()
        return values

    def facts(self, values: Values) -> Facts:
        assert isinstance(values, _Measured)
        return values.sizes

    def across(self, parts: Parts) -> Facts:
        sized = self._with_default_sizes(*parts.references())
        sizes = sized._sizes()
        reach = max(sizes["normal_radius"], math.hypot(sizes["radius"], sizes["max_distance"]))
        parts.measure(sized.values, Surroundings(reach))
        return sizes

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        fields = {name: values[name] for name in _TYPES}
        fields["significant"] = fields["significant"].view(np.uint8)
        missing = np.count_nonzero(np.isnan(fields["change"]))
        return adding(cloud, fields, significant=fields["significant"].sum(), unmeasured=missing)

    def report(self, facts: Facts, rows: int) -> Report:
        missing = facts["unmeasured"]
        note = f"{missing:,} of {rows:,} points have too few points around them; they have NaN"
        return Report(facts, [note] if missing else [])

    def reference_path(self) -> str:
        return self.after

    def among_paths(self) -> tuple[str, ...]:
        return self.before

    def reference_selection(self) -> Selection:
        return self.selection

    def _sizes(self) -> Facts:
        """The sizes by name, as floats; None for one that still awaits its default."""
        given = {name: getattr(self, name) for name in _SIZES}
        return {name: None if size is None else float(size) for name, size in given.items()}

    def _with_default_sizes(self, *epochs: Pieces) -> MeasureChange:
        """A copy in which any size that was not given follows the epochs' spacing."""
        radius = self.radius or float(f"{_RADIUS_IN_SPACINGS * max(map(spacing_of, epochs)):.2g}")
        return replace(
            self,
            radius=radius,
            normal_radius=self.normal_radius or float(f"{_NORMAL_RADIUS_IN_RADII * radius:.15g}"),
            max_distance=self.max_distance or float(f"{_MAX_DISTANCE_IN_RADII * radius:.15g}"),
        )

    def _measure(
        self, metric: Metric | None, after: Subject, engine: Engine, before: Index, queries: Queries
    ) -> tuple[list[Array], MeasureChange]:
        """The columns of `_TYPES`, and the job with the sizes that were used."""
        epochs = before, after.index_on(engine)
        sized = self._with_default_sizes(*(IndexPieces(index, {}) for index in epochs))
        sizes = sized._sizes()
        moments = [node_moments(engine, index) for index in epochs]
        rounding = max(index.rounding for index in epochs)
        cylinder = Reach.of(sizes["radius"], rounding), Reach.of(sizes["max_distance"], rounding)
        centre, away = viewpoint_of(self.towards, metric), False
        if centre is None and isinstance(metric, Geographic):  # up is away from the Earth's centre
            centre, away = np.zeros(3), True

        def columns(fitted: Fitted) -> tuple[Batch, list[Array]]:
            batch, (normals, _) = oriented(fitted, centre, away)
            axes = batch._replace(points=in_precision(batch.points, np.float64))
            sums = [
                engine.jobs.sum_cylinders(index, of_nodes, axes, normals, cylinder)
                for index, of_nodes in zip(epochs, moments, strict=True)
            ]
            found = by_blocks(lambda rows: self._compared(sums[0][rows], sums[1][rows]), normals)
            moved, level = found[:, 0].copy(), found[:, 1].copy()
            counts = [of_epoch[:, 0].astype(np.int32) for of_epoch in sums]
            return batch, [moved, level, abs(moved) > level, *counts]

        fitted = Ball(sizes["normal_radius"]).shapes(engine, before, queries, in_full=False)
        return by_row(engine, queries, map(columns, fitted)), sized

    def _compared(self, before: Array, after: Array) -> Array:
        """The change and its level of detection, from the sums in the cylinders."""
        xp, means, errors = namespace(before), [], []
        for count, heights, squares in (before.T, after.T):
            count = xp.where(count < self.min_points, np.nan, count)
            means.append(heights / count)
            errors.append((squares - heights * means[-1]).clip(0) / (count * (count - 1)))
        level = _Z_95 * (xp.sqrt(errors[0] + errors[1]) + self.registration_error)
        return xp.stack([means[1] - means[0], level], axis=1).astype(np.float32)
