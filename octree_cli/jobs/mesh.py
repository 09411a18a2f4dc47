"""A surface from a scan."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.mesh import Mesh, colours_of
from octree_cli.engines import effort
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import to_host
from octree_cli.jobs.distance import distance
from octree_cli.jobs.pieces import IndexPieces
from octree_cli.jobs.strays import SPACING, ordinary_box
from octree_cli.jobs.subject import Subject
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import at_most_one, require_count, require_size
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import take_rows
from octree_cli.runtime.limits import MAX_MESH_DEPTH
from octree_cli.search.kinds import Nearest
from octree_cli.search.searcher import distinct_index
from octree_cli.space.bounds import Bounds, host_bounds, is_inside
from octree_cli.space.morton import Cube
from octree_cli.surface.orientation import consistent_normals
from octree_cli.surface.patches import (
    PATCH_POINTS,
    are_strays,
    fit_patches,
    usual_radius,
    widen_for_noise,
)
from octree_cli.surface.reconstruction import Surface, reconstruct
from octree_cli.surface.samples import OrientedPoints
from octree_cli.tree.arrays import Tree

_MARGIN = 1.1  # the cube over the cloud, as in PoissonRecon, so that a depth means the same
_DENSEST = 10  # the percentile of the points' scales that sets the default depth
_FINEST = 0.87  # the least default cell size, in units of that scale
_UP = np.array([0.0, 0.0, 1.0])


class Meshed(NamedTuple):
    mesh: Mesh
    depth: int
    cell_size: float
    rows: Array  # of the points that were used
    has_new_normals: bool


@dataclass(frozen=True)
class Meshing:
    depth: int | None = None
    cell_size: float | None = None
    closed: bool = False

    def __post_init__(self) -> None:
        at_most_one(depth=self.depth, cell_size=self.cell_size)
        require_count("depth", self.depth, 1, MAX_MESH_DEPTH)
        require_size("cell_size", self.cell_size)

    def of(
        self, cloud: Any, normals: Array | None, device: str | None, *, new_normals: bool = False
    ) -> Meshed:
        """The mesh of a cloud. Any `normals` come from `unit_normals`.

        Without them it takes the cloud's own. Failing that, or for `new_normals`, it makes some.
        """
        subject = Subject(cloud, device)
        if normals is None and not new_normals:
            normals = subject.normals
        if normals is not None and len(normals) != subject.rows:
            raise DataError(f"there are {subject.rows:,} points and {len(normals):,} normals")
        solve = partial(self._surface, normals)
        surface, cell_size, rows = subject.work(solve, effort.LEAST_FOR_A_SURFACE)
        colours = colours_of(cloud, to_host(surface.nearest)) if isinstance(cloud, Cloud) else None
        vertices = subject.beside_points(subject.stored(surface.vertices, surface.nearest))
        mesh = Mesh(vertices, surface.faces, colours)
        mesh.system = cloud.system if isinstance(cloud, Cloud | Tree | Mesh) else None
        return Meshed(mesh, surface.depth, cell_size, rows, normals is None)

    def _surface(
        self, normals: Array | None, engine: Engine, points: Array
    ) -> tuple[Surface, float, Array]:
        oriented, rows = _on_the_surface(engine, points, normals)
        cube, depth = self._cube(engine.bounds(oriented.points), oriented.scales)
        surface = reconstruct(engine, oriented, cube, depth, self.closed)
        surface = surface._replace(nearest=take_rows(rows, surface.nearest))
        return surface, cube.cell_size(surface.depth), rows

    def _cube(self, bounds: Bounds, scales: Array) -> tuple[Cube, int]:
        """The cube to mesh in, and the depth."""
        size = _MARGIN * Cube.around(bounds.low, bounds.high).size
        if self.cell_size:
            if self.cell_size < (least := size / 2**MAX_MESH_DEPTH):
                raise DataError(f"for this cloud the smallest cell size is {1.01 * least:.3g}")
            depth = max(math.ceil(math.log2(size / self.cell_size)), 1)
            size = self.cell_size * 2**depth
        else:
            fitting = int(math.log2(size / (_FINEST * usual_radius(scales, _DENSEST))))
            depth = self.depth or min(max(fitting, 1), MAX_MESH_DEPTH)
        origin = (np.add(bounds.low, bounds.high) - size) / 2
        return Cube(tuple(origin.tolist()), size), int(depth)


def summary(cloud: Cloud, meshed: Meshed, device: str) -> dict[str, Any]:
    mesh, points = meshed.mesh, take_rows(cloud.points, to_host(meshed.rows))
    finite = host_bounds(cloud.measured_points()).finite
    return {
        "normals": "new" if meshed.has_new_normals else "source",
        "points": finite,
        "dropped": len(cloud) - finite,
        "unused": finite - len(points),
        "depth": meshed.depth,
        "cell_size": meshed.cell_size,
        "vertices": len(mesh.vertices),
        "faces": len(mesh.faces),
        "watertight": mesh.is_watertight,
        "rms": math.sqrt(np.mean(distance(points, mesh, device=device) ** 2)),
    }


def _on_the_surface(
    engine: Engine, points: Array, normals: Array | None
) -> tuple[OrientedPoints, Array]:
    """The oriented points without strays, duplicates or those with no normal; and their rows."""
    xp = namespace(points)
    if normals is not None:
        normals = engine.adopt(normals)
        if (is_missing := xp.isnan(normals[:, :1])).any():
            points = xp.where(is_missing, np.nan, points)
    index = distinct_index(engine, points)
    patches = fit_patches(engine, index, Nearest(PATCH_POINTS))
    normals = None if normals is None else take_rows(normals, index.rows)
    widen_for_noise(engine, index, patches, normals)
    is_stray = are_strays(engine, index, patches)
    if (box := ordinary_box(IndexPieces(index, {SPACING: patches.radii}))) is not None:
        is_stray |= ~is_inside(index.points, box)
    if normals is None:
        normals = consistent_normals(engine, index, patches, is_stray, _UP)

    kept = xp.flatnonzero(~(is_stray | xp.isnan(normals[:, 0])))
    if len(kept) < PATCH_POINTS:
        raise DataError(f"{len(kept)} points lie on a surface, and a mesh needs {PATCH_POINTS}")
    arrays = index.points, normals, patches.areas, patches.radii, patches.scales
    return OrientedPoints(*(take_rows(own, kept) for own in arrays)), take_rows(index.rows, kept)
