"""The GPU's side of surfaces: buffers and launch shapes."""

from functools import partial
from typing import Any

import cupy
import numpy as np

from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK
from octree_cli.engines.gpu.structs import pointers_and_ints
from octree_cli.engines.surfaces import (
    ABSENT,
    LEAST_SHARE_OF_EDGE,
    SUMS,
    Contour,
    Equations,
    Families,
    Occupied,
    Samples,
    Sweeps,
)
from octree_cli.runtime.arrays import Array


class GpuSurfaces:
    def coarsen(self, cells: Occupied, sums: Array, edges: Array, least_share: float) -> Array:
        above = cupy.empty((len(edges) - 1, SUMS))
        _for_each("coarsen", len(above), pointers_and_ints(cells), sums, edges, least_share, above)
        return above

    def mark_parents(self, level: Families, nodes: Array, finer: Occupied) -> Array:
        marks = cupy.zeros(level.nodes, np.bool_)
        _for_each(
            "mark_parents", len(finer.keys), _packed(level), nodes, pointers_and_ints(finer), marks
        )
        return marks

    def link(self, above: Families, children: Array, corners: Array, level: Families) -> Array:
        finer = cupy.empty((len(level.parents), 3), np.int32)
        job = _packed(level), _packed(above), children, corners, level.cousins, finer
        _for_each("link", level.cousins.size, *job)
        return finer

    def place_samples(
        self, level: Families, cells: Occupied, nodes_above: Array, children: Array
    ) -> Samples:
        nodes, at_node = cupy.empty_like(cells.parents), cupy.full(level.nodes, ABSENT, np.int32)
        job = _packed(level), pointers_and_ints(cells), nodes_above, children, nodes, at_node
        _for_each("place_samples", len(nodes), *job)
        return Samples(nodes, cells.offsets, at_node)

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

    def relax(
        self, level: Families, samples: Samples, equations: Equations, values: Array, sweeps: Sweeps
    ) -> Array:
        (sources, stiffness, weights, target), count = equations, len(samples.nodes)
        previous, pulls, packed = values.copy(), cupy.empty((count, 4), np.float32), _packed(level)
        pull = partial(
            kernel("poisson", "pull"),
            blocks_for(count),
            BLOCK,
            packed,
            pointers_and_ints(samples),
            count,
        )
        relax = partial(
            kernel("poisson", "relax"), blocks_for(level.nodes), BLOCK, packed, sources, stiffness
        )
        for momentum, step in sweeps:
            pull(weights, values, target, pulls)
            relax(samples.at_node, pulls, values, np.float32(momentum), np.float32(step), previous)
            values, previous = previous, values
        return values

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


def _for_each(name: str, count: int, *arguments: Any) -> None:
    kernel("levels", name)(blocks_for(count), BLOCK, count, *arguments)


def _for_each_node(name: str, level: Families, *arguments: Any) -> Array:
    result = cupy.empty(level.nodes, np.float32)
    _launch("poisson", name, level.nodes, level, *arguments, result)
    return result
