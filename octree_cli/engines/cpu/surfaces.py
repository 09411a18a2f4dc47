"""The CPU's side of surfaces: their kernels, run in parts on the thread pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from octree_cli.engines.cpu import contour as contour_kernels
from octree_cli.engines.cpu import levels, poisson
from octree_cli.engines.cpu.cells import join_faces
from octree_cli.engines.surfaces import (
    ABSENT,
    SUMS,
    Contour,
    Equations,
    Families,
    Occupied,
    Samples,
    Sweeps,
)
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.space import marching

_SMALLEST_PART = 1 << 11  # of families, nodes or samples


class CpuSurfaces:
    def coarsen(self, cells: Occupied, sums: Array, edges: Array, least_share: float) -> Array:
        above = np.zeros((len(edges) - 1, SUMS))
        _for_each(levels.coarsen, len(above), cells, sums, edges, least_share, above)
        return above

    def mark_parents(self, level: Families, nodes: Array, finer: Occupied) -> Array:
        marks = np.zeros(level.nodes, np.bool_)
        _for_each(levels.mark_parents, len(finer.keys), level, nodes, finer, marks)
        return marks

    def link(self, above: Families, children: Array, corners: Array, level: Families) -> Array:
        finer = np.empty((len(level.parents), 3), np.int32)
        _by_family(levels.link, level, above, children, corners, finer)
        return finer

    def place_samples(
        self, level: Families, cells: Occupied, nodes_above: Array, children: Array
    ) -> Samples:
        samples = Samples(
            np.empty_like(cells.parents), cells.offsets, np.full(level.nodes, ABSENT, np.int32)
        )
        _for_each(
            levels.place_samples, len(cells.keys), level, cells, nodes_above, children, samples
        )
        return samples

    def splat(self, level: Families, samples: Samples, amounts: Array) -> Array:
        field = np.empty((level.nodes, 4), np.float32)
        _by_family(poisson.splat, level, samples, amounts, field)
        return field

    def divergence(self, level: Families, field: Array) -> Array:
        _by_family(poisson.divergence, level, field, result := np.empty(level.nodes, np.float32))
        return result

    def blur(self, level: Families, values: Array) -> Array:
        _by_family(poisson.blur, level, values, result := np.empty_like(values))
        return result

    def restrict(self, level: Families, children: Array, finer: Array) -> Array:
        result = np.empty(level.nodes, np.float32)
        _by_family(poisson.restrict, level, children, finer, result)
        return result

    def prolong(self, level: Families, above: Families, values: Array) -> tuple[Array, Array]:
        results = np.empty((2, level.nodes), np.float32)
        _by_family(poisson.prolong, level, above, values, results)
        return results[0], results[1]

    def relax(
        self, level: Families, samples: Samples, equations: Equations, values: Array, sweeps: Sweeps
    ) -> Array:
        previous, pulls = values.copy(), np.empty((len(samples.nodes), 4), np.float32)
        for sweep in sweeps:
            _for_each(poisson.pull, len(pulls), level, samples, equations, values, pulls)
            _by_family(
                poisson.relax, level, equations, samples.at_node, pulls, values, *sweep, previous
            )
            values, previous = previous, values
        return values

    def find_crossings(self, level: Families, contour: Contour) -> Array:
        counts = np.empty(level.nodes, np.uint8)
        _by_family(contour_kernels.find_crossings, level, contour, marching.cases(), counts)
        return counts

    def place_vertices(
        self, level: Families, contour: Contour, corners: Array, edge: int, vertices: Array
    ) -> None:
        _by_family(contour_kernels.place_vertices, level, contour, corners, edge, vertices)

    def join_faces(self, faces: Array, is_chosen: Array) -> Array:
        join_faces(faces, is_chosen, roots := np.arange(len(is_chosen), dtype=np.int32))
        return roots

    def list_triangles(
        self, level: Families, contour: Contour, nodes: Array, starts: Array, triangles: Array
    ) -> None:
        job = level, contour, marching.cases(), nodes, starts, triangles
        _for_each(contour_kernels.list_triangles, len(nodes), *job)


def _for_each(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    parts = parallel.parts(count, _SMALLEST_PART)
    parallel.each(lambda part: kernel(part.start, part.stop, *arguments), parts)


def _by_family(kernel: Callable[..., None], level: Families, *arguments: Any) -> None:
    _for_each(kernel, len(level.parents), level, *arguments)
