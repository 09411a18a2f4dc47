"""Cutting away the part of a mesh that lies far from the points."""

from typing import NamedTuple

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import mask_of, take_rows
from octree_cli.search.index import index_by_place
from octree_cli.search.kinds import Nearest
from octree_cli.search.queries import ForeignQueries
from octree_cli.surface.patches import usual_radius

_CUT = 2.5  # reaches: a hole is cut only if some of it lies this far from the points
_FEWEST_VERTICES = 32  # a smaller piece is a blob around noise
_LEAST_SHARE = 0.1  # of an edge, on either side of a cut


class Trimmed(NamedTuple):
    vertices: Array
    faces: Array
    nearest: Array  # each vertex's nearest point


def trimmed(
    engine: Engine, vertices: Array, faces: Array, points: Array, reaches: Array | None
) -> Trimmed:
    """The mesh without tiny pieces, or what lies beyond any `reaches` of the float32 points."""
    xp, queries = namespace(faces), vertices.astype(np.float32)
    distances, nearest = _nearest(engine, points, queries)
    is_kept, remoteness = xp.ones(len(vertices), np.bool_), xp.zeros_like(distances)
    if reaches is not None:
        remoteness = distances / take_rows(reaches, nearest)
        _reach_from_sparser(engine, points, reaches, queries, remoteness)
        if (is_remote := remoteness > _CUT).any():
            holes = engine.surfaces.join_faces(faces, remoteness > 1)
            is_kept = ~mask_of(holes[is_remote], len(holes)).take(holes)
    pieces = engine.surfaces.join_faces(faces, is_kept)
    sizes = xp.bincount(pieces)
    is_kept &= sizes.take(pieces) >= sizes.max().clip(0, _FEWEST_VERTICES)
    return _cut(Trimmed(vertices, faces, nearest), is_kept, remoteness)


def _nearest(engine: Engine, points: Array, queries: Array) -> tuple[Array, Array]:
    index = index_by_place(engine, points)
    asking = ForeignQueries(engine, index, queries, engine.bounds(queries))
    distances, nearest = Nearest(1).table(engine, index, asking)
    return distances[:, 0], nearest[:, 0]


def _reach_from_sparser(
    engine: Engine, points: Array, reaches: Array, vertices: Array, remoteness: Array
) -> None:
    """Lower the `remoteness` of vertices that their nearest point misses and a sparser reaches."""
    xp, least = namespace(points), 2 * usual_radius(reaches, 10)
    while len(far := xp.flatnonzero(remoteness > 1)):
        if not len(sparser := xp.flatnonzero(reaches > least)):
            return
        points, reaches = take_rows(points, sparser), take_rows(reaches, sparser)
        distances, nearest = _nearest(engine, points, take_rows(vertices, far))
        remoteness[far] = xp.minimum(remoteness[far], distances / reaches[nearest])
        least *= 2


def _cut(mesh: Trimmed, is_kept: Array, remoteness: Array) -> Trimmed:
    """The mesh of the kept vertices, cut through its triangles where the remoteness is 1.

    Dropping whole ones would leave a jagged border, and vertices at which two sheets only touch.
    """
    xp = namespace(is_kept)
    vertices, faces, nearest = mesh
    kept = xp.flatnonzero(is_kept)
    if len(kept) == len(vertices):
        return mesh
    numbers, corners = is_kept.cumsum(dtype=np.int32) - 1, take_rows(is_kept.view(np.uint8), faces)
    count = corners[:, 0] + corners[:, 1] + corners[:, 2]
    whole = take_rows(numbers, take_rows(faces, xp.flatnonzero(count == 3)))

    # Each cut triangle is turned so that its tip, which is alone on its side, comes first.
    cut = xp.flatnonzero((count == 1) | (count == 2))
    keeps_tip = count[cut] == 1
    turns = (corners[cut] == keeps_tip[:, None]).argmax(axis=1)
    tip, left, right = (faces[cut, (turns + corner) % 3].astype(np.int64) for corner in range(3))
    sides = xp.stack([left, right])
    edges = xp.where(keeps_tip, tip << 32 | sides, sides << 32 | tip)  # from the kept end
    edges, on_edges = xp.unique(edges.ravel(), return_inverse=True)
    on_left, on_right = (len(kept) + on_edges).reshape(2, -1)
    pieces = [
        xp.stack([numbers[tip], on_left, on_right], axis=1)[keeps_tip],
        xp.stack([on_left, numbers[left], numbers[right]], axis=1)[~keeps_tip],
        xp.stack([on_left, numbers[right], on_right], axis=1)[~keeps_tip],
    ]

    near, far = edges >> 32, edges & 0xFFFFFFFF
    shares = (1 - remoteness[near]) / (remoteness[far] - remoteness[near])
    shares = shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    added = vertices[near] + shares[:, None] * (vertices[far] - vertices[near])
    return Trimmed(
        xp.concatenate([take_rows(vertices, kept), added]),
        xp.concatenate([whole, *(piece.astype(np.int32) for piece in pieces)]),
        take_rows(nearest, xp.concatenate([kept, near])),
    )
