"""A file's faces, which may have any number of corners, and their triangles."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import Points

Triangles = NDArray[np.integer[Any]]

FACES = "the faces"  # in `Origin.left_out`, of a mesh that is read as a cloud

_FANS = 4  # the corners of a face from which a fan is tried


class Faces(NamedTuple):
    corners: NDArray[np.integer[Any]]  # the vertices of all faces, one face after another
    sizes: NDArray[np.integer[Any]]
    first: int = 0  # the file's own number for vertex 0

    def triangles(self, vertices: Points) -> Triangles:
        """The triangles, in the faces' order. One or two corners give a degenerate triangle."""
        if (self.sizes == 3).all():
            return self.corners.reshape(-1, 3)
        starts = self.sizes.cumsum() - self.sizes
        found: list[Triangles] = [np.zeros((0, 3), np.int64)]
        owners = [np.zeros(0, np.intp)]
        for size in filter(None, np.unique(self.sizes).tolist()):
            own = np.flatnonzero(self.sizes == size)
            rings = self.corners[starts[own, None] + np.arange(max(size, 3)).clip(0, size - 1)]
            with np.errstate(invalid="ignore", over="ignore"):
                for faces, triangles in _triangulated(vertices, rings):
                    found.append(triangles)
                    owners.append(own[faces])
        return np.concatenate(found)[np.argsort(np.concatenate(owners), kind="stable")]


def _triangulated(
    vertices: Points, rings: Triangles
) -> Iterator[tuple[NDArray[np.intp], Triangles]]:
    """Batches of triangles for polygons of one size: each triangle's polygon, and its corners.

    A fan is used if none of its triangles folds back.
    """
    left, size = np.arange(len(rings)), rings.shape[1]
    fan = np.column_stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)])
    for start in range(min(size, _FANS)):
        triangles = rings[left][:, (fan + start) % size]
        normals = _normals(vertices, triangles)
        folds = (np.einsum("ijk,ik->ij", normals, normals.sum(axis=1)) < 0).any(axis=1)
        yield left[~folds].repeat(size - 2), triangles[~folds].reshape(-1, 3)
        left = left[folds]
    for ring in left:
        triangles = _of_concave(vertices, rings[ring], rings[ring][fan])
        yield np.full(len(triangles), ring), triangles


def _of_concave(vertices: Points, ring: Triangles, fan: Triangles) -> Triangles:
    """The triangles of a concave polygon, or its `fan` if it crosses itself."""
    import shapely

    normal = _normals(vertices, fan).sum(axis=0)
    flat = np.delete(vertices[ring], np.abs(normal).argmax(), axis=1).astype(np.float64)
    outline = shapely.make_valid(shapely.Polygon(flat), method="structure", keep_collapsed=False)
    corners = shapely.get_coordinates(shapely.constrained_delaunay_triangles(outline))
    vertex_at = dict(zip(map(tuple, flat.tolist()), ring.tolist(), strict=True))
    named = [vertex_at.get(tuple(corner), -1) for corner in corners.tolist()]
    if not named or -1 in named:
        return fan
    triangles = np.reshape(named, (-1, 4))[:, :3]
    is_flipped = _normals(vertices, triangles) @ normal[:, None] < 0
    return np.where(is_flipped, triangles[:, ::-1], triangles)


def _normals(vertices: Points, triangles: Triangles) -> NDArray[np.float64]:
    a, b, c = (vertices[triangles[..., corner]].astype(np.float64) for corner in range(3))
    return np.asarray(np.cross(b - a, c - a))
