"""From oriented points to a mesh, one step after another."""

from functools import partial
from typing import NamedTuple

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.errors import DataError, Option, OutOfMemoryError, Phrase, TooLargeError
from octree_cli.runtime.indexing import take_rows
from octree_cli.runtime.limits import MAX_INDEX
from octree_cli.runtime.memory import size_text
from octree_cli.search.index import make_index
from octree_cli.search.kinds import Nearest
from octree_cli.search.queries import ForeignQueries
from octree_cli.space.morton import Cube
from octree_cli.surface.contour import level_set
from octree_cli.surface.patches import spread
from octree_cli.surface.poisson import solve
from octree_cli.surface.refinement import FIRST_LEVEL, LEVELS_ABOVE, refine, root_around
from octree_cli.surface.samples import CELL_IN_RADII, OrientedPoints, occupied_cells
from octree_cli.surface.trimming import trimmed

# In a point's radii, and in cells: the surface is trimmed where it is farther than both.
_REACH, _REACH_IN_CELLS = 1.25, 1.5
_BYTES_PER_NODE = 80  # at the peak, with the mesh
_WORTH_CHECKING = 1 << 20  # nodes


class Surface(NamedTuple):
    vertices: Array
    faces: Array
    nearest: Array  # each vertex's nearest point
    depth: int  # that the points' spacing allowed


def reconstruct(
    engine: Engine, oriented: OrientedPoints, cube: Cube, depth: int, closed: bool
) -> Surface:
    """The points are in the order of a search index."""
    xp, root = namespace(oriented.points), root_around(cube)
    occupied = occupied_cells(engine, oriented, root, range(FIRST_LEVEL, LEVELS_ABOVE + depth + 1))
    levels = refine(engine, occupied, partial(_require_room, engine))
    depth = FIRST_LEVEL - LEVELS_ABOVE + len(levels) - 1
    cell = cube.cell_size(depth)
    vertices, faces = level_set(engine, levels, solve(engine, levels, _noise(oriented, cell)))
    del occupied, levels
    _require_faces(faces, depth)

    # About the centre and in cells, float32 is exact enough for the search.
    centre = xp.asarray(cube.origin) + cube.size / 2
    vertices -= 2 ** (LEVELS_ABOVE + depth - 1)
    points = ((oriented.points - centre) / cell).astype(np.float32)
    distances, nearest = _nearest(engine, points, vertices.astype(np.float32))
    if not closed:
        reaches = (take_rows(oriented.radii, nearest) * (_REACH / cell)).clip(_REACH_IN_CELLS)
        vertices, faces, sources = trimmed(vertices, faces, reaches - distances)
        nearest = take_rows(nearest, sources)
        _require_faces(faces, depth)
    vertices *= cell
    vertices += centre
    return Surface(vertices, faces, nearest, depth)


def _noise(oriented: OrientedPoints, cell: float) -> float:
    """The points' standard deviation from the surface, in the cells that they usually reach.

    A chord of a smooth surface is square to the mean of its ends' normals, however it bends.
    """
    firsts = spread(oriented.points[1:])
    (a, m, _, radii), (b, n, _, _) = (
        [to_host(own[firsts + i]) for own in oriented] for i in (0, 1)
    )
    steps = np.abs(((b - a) * (m + n) / 2).sum(axis=1)) / np.maximum(CELL_IN_RADII * radii, cell)
    steps = steps[(a != b).any(axis=1)]
    return float(np.median(steps)) if len(steps) else 0.0  # for normal noise, 0.95 deviations


def _nearest(engine: Engine, points: Array, queries: Array) -> tuple[Array, Array]:
    index = make_index(engine, points, namespace(points).arange(len(points), dtype=np.int32))
    asking = ForeignQueries(engine, index, queries, engine.bounds(queries))
    distances, nearest = Nearest(1).table(engine, index, asking)
    return distances[:, 0], nearest[:, 0]


def _require_faces(faces: Array, depth: int) -> None:
    if not len(faces):
        raise DataError(f"the points and their normals give no surface at depth {depth}")


def _require_room(engine: Engine, nodes: list[int]) -> None:
    """For a tree with these levels, of which all but the last are known to fit."""
    if (total := sum(nodes)) < _WORTH_CHECKING:
        return
    depth = FIRST_LEVEL - LEVELS_ABOVE + len(nodes) - 1
    advice = Phrase("{} would fit", Option("depth", depth - 1))
    if total > MAX_INDEX:
        raise TooLargeError(f"depth {depth} has over {MAX_INDEX:,} nodes", advice)
    if (size := total * _BYTES_PER_NODE) > engine.free_bytes():
        raise OutOfMemoryError(
            f"a mesh of depth {depth} takes {size_text(size)}, but {choice.shortage(engine)}",
            advice,
        )
