"""Connected components of occupied cells."""

from typing import Any

import numpy as np

from octree_cli.arrays import Array, namespace
from octree_cli.builder import build_on
from octree_cli.engines.base import Engine
from octree_cli.errors import TooLargeError
from octree_cli.indexing import put_rows, source_of_each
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
        roots, sizes = engine.jobs.join_cells(tree.neighbours, tree.point_count, cells)
        kept = xp.flatnonzero(sizes >= min_points)
        rank = xp.full(len(sizes), -1, np.int32)
        rank[kept[xp.argsort(-sizes[kept], kind="stable")]] = xp.arange(len(kept), dtype=np.int32)
        labels = xp.full(len(points), -1, np.int32)
        put_rows(labels, tree.point_index, rank[roots][source_of_each(tree.point_count[cells])])
        return labels

    subject = Subject(cloud, device)
    return subject.delivered(subject.work(label))
