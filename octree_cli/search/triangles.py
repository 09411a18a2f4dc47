"""The distance to a mesh, on the search index with triangles in place of points."""

import math

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import TRIANGLE_ROWS, Index
from octree_cli.engines.transfer import in_precision
from octree_cli.runtime.arrays import Array, by_blocks, namespace
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import put_rows, take_rows
from octree_cli.search.index import node_levels
from octree_cli.search.order import in_order
from octree_cli.search.queries import ForeignQueries
from octree_cli.search.searcher import precision

# A triangle that is thinner than this share of its length counts as its three edges. Rounding would
# tilt its plane by more.
_THINNEST = 2.0**-26


def triangle_index(engine: Engine, vertices: Array, faces: Array) -> Index:
    """Of the triangles whose corners are finite. Its `points` are their centroids."""
    xp, width = namespace(vertices), engine.search.width
    engine.reserve(len(faces) * (8 * TRIANGLE_ROWS + 128))
    vertices = in_precision(vertices, np.float64)
    centroids = by_blocks(lambda block: _centroids(vertices, faces[block]), faces)
    if not (bounds := engine.bounds(centroids)).finite:
        raise DataError("the mesh has no face whose corners are finite")
    precision(vertices, engine.bounds(vertices))  # which refuses absurd coordinates
    centroids, rows = in_order(engine, centroids, bounds)

    leaves, *upper = node_levels(len(rows), width)
    # The last triangle fills the rest of its leaf.
    padded = xp.concatenate([rows, xp.broadcast_to(rows[-1], (-len(rows) % width,))])
    by_leaf, columns = take_rows(faces, padded).reshape(-1, width, 3), vertices.T.copy()
    tiles = by_blocks(lambda block: _tiles(columns, by_leaf[block]), by_leaf, (1 << 13) // width)

    families = -(-len(leaves) // width)
    corners = xp.full((width * families, 6), np.inf) * xp.asarray([1, 1, 1, -1, -1, -1])
    corners[: len(leaves)] = by_blocks(lambda block: _boxes(tiles[block]), tiles, 1 << 9)
    boxes = engine.empty((leaves.start // width + families, 6, width), np.float64)
    boxes[-families:] = corners.reshape(families, width, 6).transpose(0, 2, 1)
    size = float((corners[: len(leaves), 3:] - corners[: len(leaves), :3]).max())
    index = Index(centroids, rows, tiles, boxes, leaves.start, magnitude=size)
    for nodes in upper:
        engine.search.fit_nodes(index, nodes)
    return index


def distances_to(engine: Engine, index: Index, points: Array, signed: bool) -> Array:
    """In float64, or NaN for a point that is not finite. If `signed`, negative behind faces."""
    precision(points, bounds := engine.bounds(points))
    distances = namespace(points).full(len(points), math.nan)
    for batch in ForeignQueries(engine, index, points, bounds):
        put_rows(distances, batch.rows, engine.search.to_triangles(index, batch, signed)[0])
    return distances


def corners_and_normals(index: Index) -> tuple[Array, Array]:
    """The first corner and the unit normal of the triangle at each place."""
    corners, normals = (
        index.tiles[:, rows].swapaxes(1, 2).reshape(-1, 3) for rows in (slice(3), slice(-3, None))
    )
    return corners.copy(), normals.astype(np.float32, order="C")


def _centroids(vertices: Array, faces: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return sum(vertices.take(faces[:, corner], axis=0) / 3 for corner in range(3))


def _tiles(columns: Array, faces: Array) -> Array:
    """(leaves, TRIANGLE_ROWS, width), from the vertices' three columns and each leaf's faces."""
    xp = namespace(columns)
    corners = columns.take(faces.transpose(2, 0, 1), axis=1).swapaxes(0, 1)
    edges = xp.roll(corners, -1, axis=0) - corners
    squares = edges[:, 0] ** 2 + edges[:, 1] ** 2 + edges[:, 2] ** 2
    longest = xp.maximum(xp.maximum(squares[0], squares[1]), squares[2])
    (x, y, z), (u, v, w) = edges[:2] * xp.sqrt(_inverse(longest))
    normals = xp.stack([y * w - z * v, z * u - x * w, x * v - y * u])
    normals *= _inverse(xp.sqrt(normals[0] ** 2 + normals[1] ** 2 + normals[2] ** 2), _THINNEST)
    return xp.concatenate([*corners, _inverse(squares), normals]).swapaxes(0, 1).copy()


def _inverse(values: Array, least: float = 1e-300) -> Array:
    return (values > least) / values.clip(least)


def _boxes(tiles: Array) -> Array:
    xp, (a, b, c) = namespace(tiles), (tiles[:, 0:3], tiles[:, 3:6], tiles[:, 6:9])
    low, high = xp.minimum(xp.minimum(a, b), c), xp.maximum(xp.maximum(a, b), c)
    return xp.concatenate([low.min(axis=2), high.max(axis=2)], axis=1)
