"""The level set of the solver's values, as triangles that share their vertices."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.surfaces import ABSENT, Contour
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import offsets_of
from octree_cli.surface.refinement import Level

_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)


def level_set(engine: Engine, levels: Sequence[Level], values: Array) -> tuple[Array, Array]:
    """The vertices, in cells of the last level, and the triangles around the positive `values`."""
    kernels, xp = engine.surfaces, namespace(values)
    children = xp.concatenate([level.children for level in levels])[len(levels[0].children) :]
    is_leaf = xp.ones(len(values), np.uint8)
    is_leaf[: len(children)] = children == ABSENT
    first_vertex = xp.zeros(len(values) // 8 + 1, np.int32)
    contour = Contour(values, is_leaf, xp.empty(len(values), np.uint8), first_vertex)
    counts = xp.concatenate([kernels.find_crossings(level.families, contour) for level in levels])

    # Multiplying by this sums the bytes of a word into its top byte.
    per_node = xp.asarray(_ONES).take(contour.crossings).view(np.uint64)
    per_family = per_node * np.uint64(0x0101010101010101) >> np.uint64(56)
    per_family.cumsum(dtype=np.int32, out=first_vertex[1:])

    nodes = xp.flatnonzero(counts)
    starts = offsets_of(counts[nodes])
    vertices = engine.empty((int(first_vertex[-1]), 3), np.float64)
    triangles = engine.empty((int(starts[-1]), 3), np.int32)
    firsts = [level.families.first for level in levels]
    shares = pairwise([*nodes.searchsorted(xp.asarray(firsts)).tolist(), len(nodes)])
    for number, (level, (start, stop)) in enumerate(zip(levels, shares, strict=True)):
        families, edge = level.families, 2 ** (len(levels) - 1 - number)
        kernels.place_vertices(families, contour, level.corners * edge, edge, vertices)
        own = (nodes[start:stop] - families.first).astype(np.int32)
        kernels.list_triangles(families, contour, own, starts[start:stop], triangles)
    return vertices, triangles
