"""The CPU's side of surfaces: their kernels, run in parts on the thread pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from octree_cli.engines.cpu import contour as contour_kernels
from octree_cli.engines.cpu import poisson
from octree_cli.engines.cpu.cells import join_faces
from octree_cli.engines.cpu.families import list_neighbours
from octree_cli.engines.surfaces import Contour, Equations, Families, Samples
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.space import marching
from octree_cli.space.adjacency import COLUMNS

_SMALLEST_PART = 1 << 11  # of families, nodes or samples


class CpuSurfaces:
    def neighbours(self, level: Families, nodes: Array) -> Array:
        rows = np.empty((len(nodes), COLUMNS), np.int32)
        _in_parts(len(nodes), lambda part: list_neighbours(level, nodes[part], rows[part]))
        return rows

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

    def pull(
        self, level: Families, samples: Samples, weights: Array, values: Array, target: float
    ) -> Array:
        pulls = np.empty((len(weights), 4), np.float32)
        job = samples, weights, values, target, pulls
        _in_parts(len(pulls), lambda part: poisson.pull(level, part.start, part.stop, *job))
        return pulls

    def relax(
        self,
        level: Families,
        equations: Equations,
        at_node: Array,
        pulls: Array,
        values: Array,
        momentum: float,
        step: float,
        previous: Array,
    ) -> None:
        _by_family(
            poisson.relax, level, equations, at_node, pulls, values, momentum, step, previous
        )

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
        job = level, contour, marching.cases()
        _in_parts(
            len(nodes),
            lambda part: contour_kernels.list_triangles(*job, nodes[part], starts[part], triangles),
        )


def _in_parts(count: int, work: Callable[[slice], None]) -> None:
    parallel.each(work, parallel.parts(count, _SMALLEST_PART))


def _by_family(kernel: Callable[..., None], level: Families, *arguments: Any) -> None:
    _in_parts(len(level.parents), lambda part: kernel(level, part.start, part.stop, *arguments))
