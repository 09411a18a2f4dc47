"""The GPU's side of surfaces: buffers and launch shapes."""

from typing import Any

import cupy
import numpy as np

from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.engines.gpu.structs import pointers_and_ints
from octree_cli.engines.surfaces import LEAST_SHARE_OF_EDGE, Contour, Equations, Families, Samples
from octree_cli.runtime.arrays import Array
from octree_cli.space.adjacency import COLUMNS


class GpuSurfaces:
    def neighbours(self, level: Families, nodes: Array) -> Array:
        rows = cupy.empty((len(nodes), COLUMNS), np.int32)
        _launch("poisson", "list_neighbours", rows.size, level, nodes, rows.size, rows)
        return rows

    def splat(self, level: Families, samples: Samples, amounts: Array) -> Array:
        field = cupy.empty((level.nodes, 4), np.float32)
        _launch("poisson", "splat", level.nodes, level, pointers_and_ints(samples), amounts, field)
        return field

    def divergence(self, level: Families, field: Array) -> Array:
        return _for_each_node("divergence", level, field)

    def blur(self, level: Families, values: Array) -> Array:
        return _for_each_node("blur", level, values)

    def restrict(self, level: Families, children: Array, finer: Array) -> Array:
        return _for_each_node("restrict_finer", level, children, finer)

    def prolong(self, level: Families, above: Families, values: Array) -> tuple[Array, Array]:
        finer = cupy.empty(level.nodes, np.float32)
        return finer, _for_each_node("prolong", level, _packed(above), values, finer)

    def pull(
        self, level: Families, samples: Samples, weights: Array, values: Array, target: float
    ) -> Array:
        pulls = cupy.empty((len(weights), 4), np.float32)
        job = pointers_and_ints(samples), len(pulls), weights, values, target, pulls
        _launch("poisson", "pull", len(pulls), level, *job)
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
        job = *equations, at_node, pulls, values, np.float32(momentum), np.float32(step), previous
        _launch("poisson", "relax", level.nodes, level, *job)

    def find_crossings(self, level: Families, contour: Contour) -> Array:
        counts = cupy.empty(level.nodes, np.uint8)
        job = pointers_and_ints(contour), card_of(counts).marching_cases, counts
        _launch("contour", "find_crossings", level.nodes, level, *job)
        return counts

    def place_vertices(
        self, level: Families, contour: Contour, corners: Array, edge: int, vertices: Array
    ) -> None:
        job = pointers_and_ints(contour), corners, edge, LEAST_SHARE_OF_EDGE, vertices
        _launch("contour", "place_vertices", level.nodes, level, *job)

    def join_faces(self, faces: Array, is_chosen: Array) -> Array:
        roots = cupy.arange(count := len(is_chosen), dtype=np.int32)
        join = kernel("components", "join_faces")
        join(blocks_for(len(faces)), BLOCK, faces, len(faces), is_chosen, roots)
        found = cupy.empty_like(roots)
        kernel("components", "find_roots")(
            blocks_for(count), BLOCK, NULL, count, roots, found, NULL
        )
        return found

    def list_triangles(
        self, level: Families, contour: Contour, nodes: Array, starts: Array, triangles: Array
    ) -> None:
        cases = card_of(level.parents).marching_cases
        job = pointers_and_ints(contour), cases, nodes, len(nodes), starts, triangles
        _launch("contour", "list_triangles", len(nodes), level, *job)


def _packed(level: Families) -> Any:
    return pointers_and_ints((level.parents, level.cousins), level.first, level.nodes)


def _launch(file: str, name: str, threads: int, level: Families, *arguments: Any) -> None:
    kernel(file, name)(blocks_for(threads), BLOCK, _packed(level), *arguments)


def _for_each_node(name: str, level: Families, *arguments: Any) -> Array:
    result = cupy.empty(level.nodes, np.float32)
    _launch("poisson", name, level.nodes, level, *arguments, result)
    return result
