"""The GPU's side of the jobs: buffers and launch shapes."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.gpu import structs
from octree_cli.engines.gpu.launch import blocks_for, kernel
from octree_cli.engines.gpu.search import WARP
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.engines.jobs import (
    CELL_STEPS,
    LEAST_SHARE,
    LEAST_VARIANCE,
    LEAST_VARIANCE_GAP,
    PAIR_ROW,
    REACH_PER_HEIGHT,
    Cells,
    Grouped,
    Pairs,
    Planes,
    Runs,
    Shapes,
    half_ulp,
)
from octree_cli.engines.searching import Batch, Index, Lists
from octree_cli.runtime.arrays import Array
from octree_cli.space.rounding import Reach, Spacing

_SMALL_CELL = 64  # the most points that one thread takes; a fuller cell gets a block
_SUMMING_BLOCKS = 64


class GpuJobs:
    def fit_to_lists(
        self, index: Index, batch: Batch, lists: Lists, k: int, shapes: Shapes
    ) -> Array:
        is_open = cupy.empty(len(batch.rows), np.bool_)
        kernel("planes", "fit_to_lists", real_size=index.points.itemsize)(
            blocks_for(len(batch.rows)), BLOCK,
            index.points, structs.of_batch(batch), *lists[:2], lists.longest,
            int(lists.with_self), k, *_fitting(index, shapes), is_open,
        )  # fmt: skip
        return is_open

    def sum_moments(self, index: Index, nodes: range, moments: Array) -> None:
        kernel("balls", "sum_moments", real_size=index.points.itemsize)(
            blocks_for(len(nodes)), BLOCK, structs.of_index(index), nodes.start, nodes.stop, moments
        )

    def fit_to_balls(
        self, index: Index, moments: Array, batch: Batch, limit: float, reach: Reach, shapes: Shapes
    ) -> Array:
        counts = cupy.empty(len(batch.rows), np.int32)
        kernel("balls", "fit_to_balls", real_size=index.points.itemsize)(
            blocks_for(len(counts), WARP), WARP,
            *structs.search_inputs(index, batch, limit), structs.doubles(reach), moments,
            *_fitting(index, shapes), counts,
        )  # fmt: skip
        return counts

    def centre_cells(self, points: Array, offsets: Array, edge: float) -> tuple[Array, Array]:
        count = len(offsets) - 1
        places, centroids = cupy.empty(count, np.int32), cupy.empty((count, 3), np.float64)
        job = points, offsets, edge, CELL_STEPS, places, centroids
        small = kernel("cells", "centre_small_cells", real_size=points.itemsize)
        small(blocks_for(count), BLOCK, *job, count, _SMALL_CELL)
        if len(full := cupy.flatnonzero(offsets[1:] - offsets[:-1] > _SMALL_CELL)):
            kernel("cells", "centre_full_cells", real_size=points.itemsize)(
                len(full), BLOCK, *job, full
            )
        return places, centroids

    def join_cells(self, cells: Cells, point_count: Array) -> tuple[Array, Array]:
        count = len(point_count)
        roots = cupy.arange(count, dtype=np.int32)
        found, sizes = cupy.empty_like(roots), cupy.zeros_like(roots)
        kernel("components", "join_cells")(blocks_for(count), BLOCK, *cells, count, roots)
        find = kernel("components", "find_roots")
        find(blocks_for(count), BLOCK, point_count, count, roots, found, sizes)
        return found, sizes

    def space_out(self, grouped: Grouped, chosen: Array, spacing: Spacing, kept: Array) -> None:
        points, rows, offsets, cells = grouped
        kernel("spacing", "space_out", real_size=points.itemsize)(
            blocks_for(WARP * len(chosen)), BLOCK,
            points, rows, offsets, *cells, len(kept), chosen, len(chosen),
            structs.doubles(spacing), kept,
        )  # fmt: skip

    def sum_cylinders(
        self, index: Index, moments: Array, axes: Batch, normals: Array, sizes: tuple[Reach, Reach]
    ) -> Array:
        results = cupy.empty((len(normals), 3))
        kernel("cylinders", "sum_cylinders", real_size=index.points.itemsize)(
            blocks_for(len(normals), WARP), WARP,
            structs.of_index(index), moments, axes.points, normals, len(normals),
            *map(structs.doubles, sizes), results,
        )  # fmt: skip
        return results

    def move(self, points: Array, pose: NDArray[np.float64]) -> Array:
        moved = cupy.empty_like(points)
        move = kernel("pairs", "move", real_size=points.itemsize)
        move(
            blocks_for(len(points)),
            BLOCK,
            points,
            len(points),
            structs.doubles(tuple(pose.flat)),
            moved,
        )
        return moved

    def sum_pairs(
        self, pairs: Pairs, planes: Planes, pose: NDArray[np.float64], scale: float
    ) -> NDArray[np.float64]:
        count = len(pairs.nearest)
        parts = cupy.empty((min(blocks_for(count), _SUMMING_BLOCKS), PAIR_ROW, PAIR_ROW))
        kernel("pairs", "sum_pairs", real_size=pairs.points.itemsize)(
            len(parts), BLOCK,
            structs.pointers_and_ints(pairs), count, structs.pointers_and_ints(planes),
            structs.doubles(tuple(pose.flat)), float(scale), REACH_PER_HEIGHT, parts,
        )  # fmt: skip
        return np.asarray(parts.get().sum(axis=0))

    def reduce_runs(self, values: Array, rows: Array, runs: Runs, how: int, results: Array) -> None:
        kernel("runs", f"reduce_{values.dtype.name}")(
            blocks_for(results.size), BLOCK,
            values, values.shape[1], rows, *runs, len(results), how, results,
        )  # fmt: skip


def _fitting(index: Index, shapes: Shapes) -> tuple[Any, Any]:
    """`Thresholds` and `Shapes` in `cuda/moments.cuh`."""
    thresholds = half_ulp(index.points), LEAST_VARIANCE, LEAST_SHARE, LEAST_VARIANCE_GAP
    return structs.doubles(thresholds), structs.pointers_and_ints(shapes)
