"""The points in a box or in a polygon."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.engines.transfer import as_points, moved_to, to_host
from octree_cli.jobs.job import PointwiseJob, Report, kept_and_removed
from octree_cli.runtime.arrays import Array, on_gpu, on_its_device
from octree_cli.runtime.checks import at_least_one
from octree_cli.space.rounding import likely_offsets, widened_box
from octree_cli.tree.arrays import Tree
from octree_cli.tree.region import (
    box_corners,
    points_in_box,
    rows_in_box,
    rows_inside,
    tree_offsets,
)

_SAMPLES = 32  # the first rows: a grid's corner, or a fair sample if they are shuffled
_EVERYWHERE = (-np.inf,) * 3, (np.inf,) * 3


def crop(cloud: Any, low: Any = None, high: Any = None, *, polygon: Any = None) -> Array:
    """The rows of the points between two corners and in a polygon, borders included, ascending.

    polygon: a shapely geometry, GeoJSON or WKT, or the path of a file of those.
    """
    job = Crop(None if low is None and high is None else (low, high), polygon)
    if isinstance(cloud, Tree):
        return job.rows_of_tree(cloud)
    if isinstance(cloud, Cloud):
        return job.rows(cloud.points, cloud.system, cloud.origin.offsets)
    return job.rows(as_points(cloud))


class Crop(PointwiseJob):
    def __init__(self, box: tuple[Any, Any] | None = None, polygon: Any = None) -> None:
        at_least_one(box=box, polygon=polygon)
        self._box, self._polygon = box_corners(*box or _EVERYWHERE), None
        if polygon is not None:
            from octree_cli.cloud.polygon import Polygon

            self._polygon = Polygon(polygon)

    def rows(self, points: Array, system: ReferenceSystem | None = None, offsets: Any = 0) -> Array:
        offsets = np.maximum(np.abs(offsets), likely_offsets(to_host(points[:_SAMPLES])))
        rows = rows_inside(points, widened_box(self.region(system), points.dtype, offsets))
        if self._polygon is None:
            return rows
        with on_its_device(points):
            inside = self._polygon.holds(to_host(points.take(rows, axis=0)), system, offsets)
            return rows[moved_to(inside, rows)]

    def rows_of_tree(self, tree: Tree) -> Array:
        corners = self.region(tree.system)
        rows = rows_in_box(tree, corners)
        if self._polygon is None:
            return rows
        on_host = tree.to_host() if on_gpu(tree.points) else tree
        points = points_in_box(on_host, corners)
        inside = self._polygon.holds(points, tree.system, tree_offsets(tree))
        return moved_to(to_host(rows)[inside], rows)

    def transform(self, chunk: Cloud) -> Cloud:
        rows = self.rows(chunk.points, chunk.system, chunk.origin.offsets)
        return chunk if len(rows) == len(chunk) else chunk.take(rows)

    def report(self, rows_before: int, rows_after: int) -> Report:
        shape = "box" if self._polygon is None else "polygon"
        note = f"no point lies in the {shape}; `octree info` shows the extent"
        is_surprising = rows_before and not rows_after
        return Report(kept_and_removed(rows_before, rows_after), [note] if is_surprising else [])

    def region(self, system: ReferenceSystem | None) -> NDArray[np.float64]:
        if self._polygon is None:
            return self._box
        low, high = self._polygon.corners(system)
        return np.array([np.maximum(low, self._box[0]), np.minimum(high, self._box[1])])
