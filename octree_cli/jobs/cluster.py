"""Connected components of occupied cells."""

from typing import Any

import numpy as np

from octree_cli.arrays import Array, namespace
from octree_cli.builder import build_on
from octree_cli.engines.base import Engine
from octree_cli.errors import TooLargeError
from octree_cli.indexing import source_of_each
from octree_cli.jobs.subject import Subject
from octree_cli.limits import require_count
from octree_cli.steps import Options


def cluster(
    cloud: Any, cell_size: float, min_points: int = 1, *, device: str | None = None
) -> Array:
    """Each row's cluster, numbered from 0 by falling number of points.

    Occupied cells connect through faces, edges and corners. A row that is not finite, or whose
    cluster has fewer than `min_points`, gets -1.
    """
    require_count("min_points", min_points)
    options = Options(cell_size=float(cell_size))

    def label(engine: Engine, points: Array) -> Array:
        try:
            tree = build_on(engine, points, options)
        except TooLargeError as error:  # its advice is for `build`
            raise type(error)(f"{str(error).split(';')[0]}; use larger cells") from None
        xp, first_leaf = namespace(points), int(tree.level_offsets[-2])
        cells = first_leaf + xp.flatnonzero(tree.point_count[first_leaf:])
        roots = engine.jobs.join_cells(tree.neighbours, tree.point_count, cells)
        counts = tree.point_count[cells]

        component = xp.searchsorted(cells[cells == roots], roots)
        sizes = xp.bincount(component, weights=counts)
        rank = xp.empty(len(sizes), np.int32)
        rank[xp.argsort(-sizes, kind="stable")] = xp.arange(len(sizes))
        rank[sizes < min_points] = -1
        labels = xp.full(len(points), -1, np.int32)
        labels[tree.point_index] = rank[component][source_of_each(counts)]
        return labels

    subject = Subject(cloud, device)
    return subject.delivered(subject.work(label))
