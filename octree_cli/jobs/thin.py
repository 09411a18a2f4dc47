"""One point for each occupied cell."""

from typing import Any

from octree_cli.arrays import Array, namespace
from octree_cli.bounds import cloud_bounds
from octree_cli.engines.base import Engine
from octree_cli.errors import DataError
from octree_cli.jobs.subject import Subject
from octree_cli.limits import MAX_DEPTH, require_count
from octree_cli.morton import Cube
from octree_cli.steps import sorted_points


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
    if (cell_size is None) == (level is None):
        raise DataError("give either cell_size or level")
    if level is not None:
        require_count("level", level, 0, MAX_DEPTH)
    subject = Subject(cloud, device)

    def one_for_each_cell(engine: Engine, points: Array) -> tuple[Array, ...]:
        xp, (low, high, finite) = namespace(points), cloud_bounds(engine, points)
        cube = Cube.around(low, high, cell_size)
        if subject.tree and cell_size is None:
            cube = subject.tree.cube
        depth = int(level or 0) if cell_size is None else cube.level_of(cell_size)
        if not depth:  # the root is a cell of level 1 in a cube four times as large
            cube, depth = cube._replace(size=4 * cube.size), 1
        keys, rows, ordered = sorted_points(engine, points, finite, cube, depth)
        offsets = xp.flatnonzero(xp.pad(keys[1:] != keys[:-1], 1, constant_values=True))
        places, centroids = engine.jobs.centre_cells(ordered, offsets, cube.cell_size(depth))
        kept = rows[places]
        if not centroid:
            return (xp.sort(kept),)
        order = xp.argsort(kept)
        return kept[order], centroids.take(order, axis=0).astype(points.dtype, copy=False)

    found = tuple(map(subject.delivered, subject.work(one_for_each_cell)))
    return found if centroid else found[0]
