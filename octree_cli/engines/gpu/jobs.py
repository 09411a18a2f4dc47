"""The GPU's side of the jobs: buffers and launch shapes."""

import cupy
import numpy as np

from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.engines.jobs import CELL_STEPS, LEAST_VARIANCE_GAP, Cells
from octree_cli.engines.searching import Lists
from octree_cli.runtime.arrays import Array

_SMALL_CELL = 64  # the most points that one thread takes; a fuller cell gets a block


class GpuJobs:
    def fit_planes(self, points: Array, piece: slice, lists: Lists) -> tuple[Array, Array]:
        count, rounding = piece.stop - piece.start, float(np.finfo(points.dtype).eps) / 2
        normals, curvature = cupy.empty((count, 3), np.float32), cupy.empty(count, np.float32)
        offsets = NULL if lists.offsets is None else lists.offsets
        kernel("planes", "fit_planes", real_size=points.itemsize)(
            blocks_for(count), BLOCK,
            points, offsets, lists.longest, lists.indices, count, rounding, LEAST_VARIANCE_GAP,
            normals, curvature,
        )  # fmt: skip
        return normals, curvature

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
