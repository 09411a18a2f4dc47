"""Cutting away the part of a mesh that lies far from the points."""

from typing import NamedTuple

import numpy as np

from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import take_rows

_LEAST_SHARE = 0.1  # of an edge, on either side of a cut


class Trimmed(NamedTuple):
    vertices: Array
    faces: Array
    sources: Array  # for each vertex, the old one that it is, or that it was cut from


def trimmed(vertices: Array, faces: Array, margins: Array) -> Trimmed:
    """The part where the vertices' `margins` are positive.

    The cut goes through the triangles. Dropping whole ones would leave a jagged border, and
    vertices at which two sheets only touch.
    """
    xp, is_kept = namespace(faces), margins > 0
    kept = xp.flatnonzero(is_kept)
    if len(kept) == len(vertices):
        return Trimmed(vertices, faces, kept)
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
    shares = (margins[near] / (margins[near] - margins[far])).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    added = vertices[near] + shares[:, None] * (vertices[far] - vertices[near])
    return Trimmed(
        xp.concatenate([take_rows(vertices, kept), added]),
        xp.concatenate([whole, *(piece.astype(np.int32) for piece in pieces)]),
        xp.concatenate([kept, near]),
    )
