"""The CPU's side of the jobs: their kernels, run in parts on the thread pool."""

import numpy as np

from octree_cli.engines.cpu import cells as cell_kernels
from octree_cli.engines.cpu.planes import fit_planes
from octree_cli.engines.jobs import Cells
from octree_cli.engines.searching import Lists
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import read_only


class CpuJobs:
    def fit_planes(self, points: Array, piece: slice, lists: Lists) -> tuple[Array, Array]:
        points, count = read_only(points), piece.stop - piece.start
        offsets = np.arange(count + 1) * lists.longest if lists.offsets is None else lists.offsets
        normals, curvature = np.empty((count, 3), np.float32), np.empty(count, np.float32)
        rounding = float(np.finfo(points.dtype).eps) / 2

        def fit(part: slice) -> None:
            rows = offsets[part.start : part.stop + 1]
            fit_planes(points, rows, lists.indices, rounding, normals[part], curvature[part])

        parallel.each(fit, parallel.parts(count, 1 << 11))
        return normals, curvature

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
