"""The CPU's side of the jobs: their kernels, run in parts on the thread pool."""

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.cpu import balls, planes
from octree_cli.engines.cpu import cells as cell_kernels
from octree_cli.engines.cpu import pairs as pair_kernels
from octree_cli.engines.cpu.cylinders import sum_cylinders
from octree_cli.engines.cpu.runs import reduce_runs
from octree_cli.engines.cpu.search import for_numba, query_blocks
from octree_cli.engines.cpu.spacing import space_out
from octree_cli.engines.cpu.vectors import WIDTH
from octree_cli.engines.jobs import Cells, Grouped, Pairs, Planes, Runs, Shapes, half_ulp
from octree_cli.engines.searching import FOREIGN, Batch, Index, Lists
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import read_only
from octree_cli.space.rounding import Reach, Spacing

_SMALLEST_PART = 1 << 11  # of lists, nodes, cells or runs


class CpuJobs:
    def fit_to_lists(
        self, index: Index, batch: Batch, lists: Lists, k: int, shapes: Shapes
    ) -> Array:
        points, queries = read_only(index.points), read_only(batch.points)
        distances, places = (array.reshape(-1, lists.longest) for array in lists[:2])
        is_open = np.empty(len(places), np.bool_)

        def fit(part: slice) -> None:
            asking = queries[part], batch.first_place != FOREIGN
            planes.fit_to_lists(
                points, half_ulp(points), *asking, (distances[part], places[part]),
                lists.with_self, k, shapes.part(part), is_open[part],
            )  # fmt: skip

        parallel.each(fit, parallel.parts(len(places), _SMALLEST_PART))
        return is_open

    def sum_moments(self, index: Index, nodes: range, moments: Array) -> None:
        index = for_numba(index)
        parallel.each(
            lambda part: balls.sum_moments(index, nodes[part].start, nodes[part].stop, moments),
            parallel.parts(len(nodes), _SMALLEST_PART),
        )

    def fit_to_balls(
        self, index: Index, moments: Array, batch: Batch, limit: float, reach: Reach, shapes: Shapes
    ) -> Array:
        index, batch = for_numba(index), for_numba(batch)
        counts, limit = np.empty(len(batch.rows), np.int32), index.tiles.dtype.type(limit)

        def fit(block: slice) -> None:
            job = batch.part(block), limit, reach, shapes.part(block), counts[block]
            balls.fit_to_balls(index, half_ulp(index.points), moments, *job)

        parallel.each_with_progress(fit, query_blocks(len(batch.rows), 64))
        return counts

    def centre_cells(self, points: Array, offsets: Array, edge: float) -> tuple[Array, Array]:
        count = len(offsets) - 1
        places, centroids = np.empty(count, np.int32), np.empty((count, 3), np.float64)

        def centre(part: slice) -> None:
            cells = slice(*offsets.searchsorted([part.start, part.stop]))
            bounds = offsets[cells.start : cells.stop + 1]
            cell_kernels.centre_cells(points, bounds, edge, places[cells], centroids[cells])

        parallel.each(centre, parallel.parts(len(points)))
        return places, centroids

    def join_cells(self, cells: Cells, point_count: Array) -> tuple[Array, Array]:
        roots = np.arange(len(point_count), dtype=np.int32)
        cell_kernels.join_cells(*cells, point_count, roots, sizes := np.zeros_like(roots))
        return roots, sizes

    def space_out(self, grouped: Grouped, chosen: Array, spacing: Spacing, kept: Array) -> None:
        fullest = (grouped.offsets[chosen + 1] - grouped.offsets[chosen]).max(initial=0)
        tiles = (26 * int(kept.max()) + int(fullest)) // WIDTH + 1
        parallel.each(
            lambda part: space_out(
                grouped, chosen[part], spacing, kept, np.empty(3 * WIDTH * tiles)
            ),
            parallel.parts(len(chosen), _SMALLEST_PART),
        )

    def sum_cylinders(
        self, index: Index, moments: Array, axes: Batch, normals: Array, sizes: tuple[Reach, Reach]
    ) -> Array:
        index, queries, results = (
            for_numba(index),
            read_only(axes.points),
            np.empty((len(normals), 3)),
        )
        parallel.each_with_progress(
            lambda own: sum_cylinders(
                index, moments, queries[own], normals[own], sizes, results[own]
            ),
            query_blocks(len(queries), 64),
        )
        return results

    def move(self, points: Array, pose: NDArray[np.float64]) -> Array:
        moved, parts = np.empty_like(points), parallel.parts(len(points))
        parallel.each(
            lambda part: pair_kernels.move(read_only(points[part]), pose, moved[part]), parts
        )
        return moved

    def sum_pairs(
        self, pairs: Pairs, planes: Planes, pose: NDArray[np.float64], scale: float
    ) -> NDArray[np.float64]:
        def of_block(block: slice) -> Array:
            return pair_kernels.sum_pairs(
                Pairs(*(own[block] for own in pairs)), planes, pose, scale
            )

        # The blocks, and so the sums, do not depend on the number of threads.
        return np.asarray(
            sum(parallel.each(of_block, parallel.blocks(len(pairs.nearest), 1 << 14)))
        )

    def reduce_runs(self, values: Array, rows: Array, runs: Runs, how: int, results: Array) -> None:
        def reduce(part: slice) -> None:
            own = Runs(runs.starts[part], runs.sizes[part])
            reduce_runs(read_only(values), read_only(rows), own, how, results[part])

        parallel.each(reduce, parallel.parts(len(results), _SMALLEST_PART))
