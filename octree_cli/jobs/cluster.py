"""Connected components of occupied cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.engines.base import Engine
from octree_cli.jobs.cells import group_by_cell
from octree_cli.jobs.job import Context, Job, Outcome, Report, adding
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import (
    require_count,
    require_size,
)
from octree_cli.runtime.indexing import put_rows, repeat_indices


def cluster(
    cloud: Any, cell_size: float, min_points: int = 1, *, device: str | None = None
) -> Array:
    """Each row's cluster, numbered from 0 by falling number of points.

    Occupied cells connect through faces, edges and corners. A row that is not finite, or whose
    cluster has fewer than `min_points`, gets -1.
    """
    return Cluster(cell_size, min_points).labels(Subject(cloud, device))


@dataclass(frozen=True)
class Cluster(Job):
    cell_size: float
    min_points: int = 1

    def __post_init__(self) -> None:
        require_size("cell_size", self.cell_size)
        require_count("min_points", self.min_points)

    def labels(self, subject: Subject) -> Array:
        found = np.zeros(0, np.int32) if subject.is_empty else subject.work(self._label)
        return subject.beside_points(found)

    def apply(self, cloud: Cloud, context: Context) -> Outcome:
        labels = self.labels(Subject(cloud, context.device))
        facts = {
            "clusters": int(labels.max(initial=-1)) + 1,
            "largest": int((labels == 0).sum()),
            "unlabelled": int((labels < 0).sum()),
        }
        return adding(cloud, {"cluster": labels}, Report(facts))

    def _label(self, engine: Engine, points: Array) -> Array:
        xp = namespace(points)
        rows, offsets, cells = group_by_cell(engine, points, self.cell_size)
        point_count = xp.diff(offsets).astype(np.int32)
        roots, sizes = engine.jobs.join_cells(cells(), point_count)
        del offsets, cells
        kept = xp.flatnonzero(sizes >= self.min_points)
        rank = xp.full(len(sizes), -1, np.int32)
        rank[kept[xp.argsort(-sizes[kept], kind="stable")]] = xp.arange(len(kept), dtype=np.int32)
        labels = xp.full(len(points), -1, np.int32)
        put_rows(labels, rows, rank[roots][repeat_indices(point_count)])
        return labels
