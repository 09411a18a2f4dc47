"""One point for each occupied cell."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.engines.base import Engine
from octree_cli.jobs.job import Context, Job, Outcome, Report, kept_and_removed
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import (
    at_least_one,
    at_most_one,
    require_count,
    require_size,
)
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import Cube
from octree_cli.tree.arrays import Tree
from octree_cli.tree.steps import sorted_points


def thin(
    cloud: Any,
    cell_size: float | None = None,
    level: int | None = None,
    *,
    centroid: bool = False,
    device: str | None = None,
) -> Any:
    """The row of the point nearest to each cell's centroid, ascending; of equals, the first.

    The cells have the edge `cell_size` and start at the cloud's least coordinates, or are those of
    a `level` of its tree. With `centroid`, the result is `(rows, centroids)`.
    """
    rows, *centroids = Thin(cell_size, level, centroid).kept(Subject(cloud, device))
    return (rows, *centroids) if centroid else rows


@dataclass(frozen=True)
class Thin(Job):
    cell_size: float | None = None
    level: int | None = None
    centroid: bool = False

    def __post_init__(self) -> None:
        at_least_one(cell_size=self.cell_size, level=self.level)
        at_most_one(cell_size=self.cell_size, level=self.level)
        require_size("cell_size", self.cell_size)
        require_count("level", self.level, 0, MAX_DEPTH)

    def kept(self, subject: Subject) -> list[Array]:
        """The kept rows, followed with `centroid` by their cells' centroids."""
        if subject.is_empty:
            found = [np.zeros(0, np.int32), subject.in_input_order()][: 1 + bool(self.centroid)]
        else:
            found = subject.work(partial(self._one_for_each_cell, subject.tree))
        return list(map(subject.beside_points, found))

    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        rows, *centroids = self.kept(context.subject(cloud))
        thinned = cloud.take(rows).replaced(points=centroids[0] if centroids else None)
        return Outcome(thinned, Report(kept_and_removed(len(cloud), len(rows))))

    def _one_for_each_cell(self, tree: Tree | None, engine: Engine, points: Array) -> list[Array]:
        xp, bounds = namespace(points), engine.bounds(points).not_empty(len(points))
        cube, depth = self._cells(tree, bounds)
        keys, rows, ordered = sorted_points(engine, points, bounds.finite, cube, depth)
        offsets = xp.flatnonzero(xp.pad(keys[1:] != keys[:-1], 1, constant_values=True))
        nearest, centroids = engine.jobs.centre_cells(ordered, offsets, cube.cell_size(depth))
        kept = rows[nearest]
        if not self.centroid:
            return [xp.sort(kept)]
        order = xp.argsort(kept)
        return [kept[order], centroids.take(order, axis=0).astype(points.dtype, copy=False)]

    def _cells(self, tree: Tree | None, bounds: Bounds) -> tuple[Cube, int]:
        """A cube and a depth whose deepest cells are those to thin by."""
        if self.cell_size is not None:
            cube = Cube.around(bounds.low, bounds.high, self.cell_size)
            return cube, cube.level_of(self.cell_size)
        cube = tree.cube if tree else Cube.around(bounds.low, bounds.high)
        # A sort needs a depth of 1, and the root is a cell of level 1 in a larger cube.
        return (cube, int(self.level)) if self.level else (cube._replace(size=4 * cube.size), 1)
