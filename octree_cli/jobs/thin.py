"""One point for each occupied cell, or points that keep a least distance."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.engines import effort
from octree_cli.engines.base import Engine, gathered
from octree_cli.jobs.cells import group_by_cell
from octree_cli.jobs.job import Facts, Outcome, Parts, SpatialJob, Surroundings, kept_and_removed
from octree_cli.jobs.pieces import Values
from octree_cli.jobs.spacing import COLOURS, spaced_rows
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import at_least_one, at_most_one, require_count, require_size
from octree_cli.runtime.indexing import run_offsets
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.morton import Cube
from octree_cli.space.rounding import MOST_CELL_SLACK


def thin(
    cloud: Any,
    cell_size: float | None = None,
    level: int | None = None,
    *,
    centroid: bool = False,
    spacing: float | None = None,
    device: str | None = None,
) -> Any:
    """The row of the point nearest to each cell's centroid, ascending; of equals, the first.

    The cells have the edge `cell_size` and start at its multiples, or are those of a `level` of the
    cloud's tree. With `centroid`, the result is `(rows, centroids)`.

    With `spacing` instead, no two kept points are nearer than that, and every other point is
    within that of a kept one.
    """
    rows, *centroids = Thin(cell_size, level, centroid, spacing).kept(Subject(cloud, device))
    return (rows, *centroids) if centroid else rows


@dataclass(frozen=True)
class Thin(SpatialJob):
    cell_size: float | None = None
    level: int | None = None
    centroid: bool = False
    spacing: float | None = None

    uses_cells = True

    def __post_init__(self) -> None:
        at_least_one(cell_size=self.cell_size, level=self.level, spacing=self.spacing)
        at_most_one(cell_size=self.cell_size, level=self.level, spacing=self.spacing)
        at_most_one(spacing=self.spacing, centroid=bool(self.centroid))
        require_size("spacing", self.spacing)
        require_size("cell_size", self.cell_size)
        require_count("level", self.level, 0, MAX_DEPTH)

    def effort(self) -> int:
        return effort.SORT if self.spacing is None else effort.SEARCH

    def kept(self, subject: Subject) -> list[Array]:
        """The kept rows, followed with `centroid` by their cells' centroids."""
        if not subject.rows:
            found = [np.zeros(0, np.int32)]
            if self.centroid:
                found.append(subject.in_input_order())
        elif self.spacing is not None:
            found = [subject.work(partial(spaced_rows, float(self.spacing)), effort.LEAST_TO_SPACE)]
        else:
            cube = subject.frame.cube
            choose = partial(self._one_for_each_cell, cube)
            rows, *centroids = subject.work(choose, effort.LEAST_TO_SORT)
            found = [rows, *(subject.stored(positions, rows) for positions in centroids)]
        return list(map(subject.beside_points, found))

    def values(self, subject: Subject, reference: Subject | None) -> Values:
        rows, *centroids = self.kept(subject)
        values = {"is_kept": np.zeros(subject.rows, np.bool_)}
        values["is_kept"][rows] = True
        for positions in centroids:
            values["centroid"] = np.zeros((subject.rows, 3), positions.dtype)
            values["centroid"][rows] = positions
        return values

    def across(self, parts: Parts) -> Facts:
        edge = self.cell_size or self.spacing
        if edge is None:
            cube = parts.frame.cube or Cube.around(*parts.bounds[:2])
            parts.frame, edge = parts.frame._replace(cube=cube), cube.cell_size(self.level or 0)
        cells = 1 if self.spacing is None else COLOURS  # each may depend on the colour before
        parts.measure(self.values, Surroundings((cells + MOST_CELL_SLACK) * edge))
        return {}

    def finish(self, cloud: Cloud, values: Values) -> Outcome:
        rows = np.flatnonzero(values["is_kept"])
        moved = values["centroid"].take(rows, axis=0) if self.centroid else None
        kept = cloud.take(rows).replaced(points=moved)
        return Outcome(kept, kept_and_removed(len(cloud), len(kept)))

    def _one_for_each_cell(self, cube: Cube | None, engine: Engine, points: Array) -> list[Array]:
        xp = namespace(points)
        rows, offsets, edge = self._cells(cube, engine, points)
        nearest, centroids = engine.jobs.centre_cells(gathered(engine, points, rows), offsets, edge)
        kept = rows[nearest]
        if not self.centroid:
            return [xp.sort(kept)]
        order = xp.argsort(kept)
        return [kept[order], centroids.take(order, axis=0).astype(points.dtype, copy=False)]

    def _cells(
        self, cube: Cube | None, engine: Engine, points: Array
    ) -> tuple[Array, Array, float]:
        """The rows by cell, where each cell's rows start, and the cells' edge."""
        if self.cell_size is not None:
            rows, offsets, _ = group_by_cell(engine, points, self.cell_size)
            return rows, offsets, float(self.cell_size)
        low, high, finite = engine.bounds(points).not_empty(len(points))
        cube = cube or Cube.around(low, high)
        depth = int(self.level or 0)
        if not depth:  # a sort needs a depth of 1, and the root is such a cell of a larger cube
            cube, depth = cube._replace(size=4 * cube.size), 1
        keys, rows = engine.sort_by_key(points, finite, cube, depth)
        return rows, run_offsets(keys[1:] != keys[:-1]), cube.cell_size(depth)
