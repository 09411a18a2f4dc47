"""A cloud at the three resolutions at which it is aligned, in float32 about a centre of its own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from octree_cli.engines.base import Engine, gathered
from octree_cli.engines.jobs import Planes
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import to_host
from octree_cli.registration.motion import Matrix
from octree_cli.runtime.arrays import Array, blockwise, namespace
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import run_offsets, take_rows
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.search.index import index_by_place
from octree_cli.search.kinds import Nearest
from octree_cli.search.searcher import distinct_index
from octree_cli.search.triangles import corners_and_normals
from octree_cli.space.morton import Cube
from octree_cli.surface.patches import PATCH_POINTS, Patches, are_strays, fit_patches, spread

_REACH = np.float32(0.75)  # radii; hardly any place on a surface is farther from its nearest point
_THICK = np.float32(0.15)  # at which a normal is trusted by half
_GOLDEN = (math.sqrt(5) - 1) / 2
_MESH_SAMPLES = 300_000


@dataclass(frozen=True)
class Level:
    """Points in the order of their index, with their planes."""

    index: Index
    planes: Planes
    patches: Patches

    @classmethod
    def of(
        cls,
        engine: Engine,
        index: Index,
        patches: Patches | None = None,
        thick: np.float32 = _THICK,
    ) -> Self:
        patches = patches or fit_patches(engine, index, Nearest(PATCH_POINTS))
        normals = patches.normals * patches.trust(thick)[:, None]
        normals[namespace(normals).isnan(normals)] = 0
        return cls(index, Planes(index.points, normals, _REACH * patches.radii), patches)

    def nearest(self, engine: Engine, points: Array) -> tuple[Array, Array]:
        """The distance to and the index of each point's nearest. `points` are in curve order."""
        queries = Batch(points, namespace(points).arange(len(points), dtype=np.int32))
        lists = Nearest(1).lists(engine, self.index, queries)
        return lists.distances, lists.indices


@dataclass(frozen=True)
class Triangles:
    """A mesh as a reference, with the interface of a `Level`."""

    index: Index
    planes: Planes

    @classmethod
    def of(cls, index: Index, reach: float) -> Self:
        corners, normals = corners_and_normals(index)
        reaches = namespace(normals).full(len(normals), reach, np.float32)
        return cls(index, Planes(corners, normals, reaches))

    def nearest(self, engine: Engine, points: Array) -> tuple[Array, Array]:
        return engine.search.to_triangles(self.index, Batch(points, points[:, 0]), False)


class Scan(NamedTuple):
    centre: Matrix
    fine: Level  # its points, without strays
    area: float

    @classmethod
    def of(cls, engine: Engine, points: Array, most: int) -> Self:
        """The scan of a cloud, from a sample of it if it has over `most` points."""
        points = (
            take_rows(points, stratified_sample(points, most)) if len(points) > most else points
        )
        centre = _centre(engine, points)
        shift = namespace(points).asarray(centre)
        with np.errstate(over="ignore"):
            points = blockwise(lambda block: (block - shift).astype(np.float32), points)
            index = distinct_index(engine, points)
        if index.points.dtype != np.float32:
            raise DataError("the points lie too far apart to be aligned")
        patches = fit_patches(engine, index, Nearest(PATCH_POINTS))
        kept = namespace(points).flatnonzero(~are_strays(engine, index, patches))
        if len(kept) < PATCH_POINTS:
            raise DataError(f"{len(kept)} points lie on a surface, and {PATCH_POINTS} are needed")
        patches = patches.take(kept)
        fine = Level.of(engine, index_by_place(engine, take_rows(index.points, kept)), patches)
        return cls(centre, fine, float(patches.areas.sum(dtype=np.float64)))

    def in_cells(self, engine: Engine, edge: float, steps: tuple[int, ...]) -> list[Level]:
        """The centroids of the points in cells of `edge` times 2 to the power of each step."""
        points, levels = self.fine.planes.points, []
        low, high, count = engine.bounds(points)
        depth = min(max(math.ceil(math.log2(Cube.around(low, high).size / edge)), 1), MAX_DEPTH)
        keys, rows = engine.sort_by_key(points, count, Cube(tuple(low), edge * 2**depth), depth)
        points = gathered(engine, points, rows)
        for step in steps:
            offsets = run_offsets(keys[1:] ^ keys[:-1] >= 8**step)
            _, centroids = engine.jobs.centre_cells(points, offsets, edge * 2**step)
            levels.append(Level.of(engine, index_by_place(engine, centroids.astype(np.float32))))
        return levels


def stratified_sample(items: Array, most: int) -> Array:
    """The sorted indices of up to `most` items, one from each of that many equal stretches.

    Unlike a fixed step, this cannot fall in with a scanner's pattern.
    """
    count = min(len(items), most)
    strata = namespace(items).arange(count)
    return ((strata + strata * _GOLDEN % 1) * (len(items) / count)).astype(np.int64)


def on_faces(vertices: Array, faces: Array) -> Array:
    """Points that cover a mesh evenly, and the same ones on every run."""
    xp = namespace(vertices)

    def corners(some: Array) -> Iterator[Array]:
        return (vertices.take(own, axis=0).astype(np.float64, copy=False) for own in some.T)

    def areas(some: Array) -> Array:
        a, b, c = corners(some)
        with np.errstate(invalid="ignore"):
            x, y, z = xp.cross(b - a, c - a).T
        return xp.nan_to_num(xp.sqrt(x * x + y * y + z * z), posinf=0)

    totals = blockwise(areas, faces).cumsum()
    if not (len(totals) and totals[-1] > 0):
        raise DataError("the mesh has no face with an area")
    own = totals.searchsorted((xp.arange(_MESH_SAMPLES) + 0.5) * (totals[-1] / _MESH_SAMPLES))
    u, v = xp.asarray(np.random.default_rng(0).random((2, _MESH_SAMPLES, 1)))
    a, b, c = corners(faces[own])
    return a + xp.sqrt(u) * (b - a + v * (c - b))


def _centre(engine: Engine, points: Array) -> Matrix:
    """The median of a sample of the points, which strays do not pull away."""
    some = to_host(points[spread(points)]).astype(np.float64)
    if len(some := some[np.isfinite(some).all(axis=1)]):
        return np.asarray(np.median(some, axis=0))
    return np.array(engine.bounds(points).not_empty(len(points)).low)
