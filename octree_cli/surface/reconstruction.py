"""From oriented points to a mesh, one step after another."""

from functools import partial
from typing import NamedTuple

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array, blockwise, namespace
from octree_cli.runtime.errors import DataError, Option, OutOfMemoryError, Phrase, TooLargeError
from octree_cli.runtime.limits import MAX_INDEX
from octree_cli.runtime.memory import size_text
from octree_cli.space.morton import Cube
from octree_cli.surface.contour import level_set
from octree_cli.surface.patches import spread, usual_noise
from octree_cli.surface.poisson import solve
from octree_cli.surface.refinement import FIRST_LEVEL, LEVELS_ABOVE, refine, root_around
from octree_cli.surface.samples import OrientedPoints, occupied_cells
from octree_cli.surface.trimming import trimmed

_LEAST_REACH = 1.5  # in cells; otherwise a point's reach is the radius of its patch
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
    """The surface of points that are in the order of a search index, trimmed unless `closed`."""
    xp, root = namespace(oriented.points), root_around(cube)
    occupied = occupied_cells(engine, oriented, root, range(FIRST_LEVEL, LEVELS_ABOVE + depth + 1))
    levels = refine(engine, occupied, partial(_require_room, engine))
    depth = FIRST_LEVEL - LEVELS_ABOVE + len(levels) - 1
    cell = cube.cell_size(depth)
    noise = usual_noise(oriented.points, oriented.normals, oriented.scales.clip(cell))
    values = solve(engine, levels, noise, _iso_value(oriented, closed))
    vertices, faces = level_set(engine, levels, values)
    del occupied, levels, values
    _require_faces(faces, depth)

    # About the centre and in cells, float32 is exact enough for the searches.
    centre = xp.asarray(cube.origin) + cube.size / 2
    vertices -= 2 ** (LEVELS_ABOVE + depth - 1)
    points = blockwise(lambda own: ((own - centre) / cell).astype(np.float32), oriented.points)
    reaches = (oriented.radii * np.float32(1 / cell)).clip(_LEAST_REACH)
    vertices, faces, nearest = trimmed(engine, vertices, faces, points, None if closed else reaches)
    _require_faces(faces, depth)
    vertices *= cell
    vertices += centre
    return Surface(vertices, faces, nearest, depth)


def _iso_value(oriented: OrientedPoints, closed: bool) -> float:
    """The level to contour: 1/2 for a solid, -1/2 for a room, and 0 for a sheet.

    At 0, a sheet's rim stays flat.
    """
    sample = spread(oriented.points)
    points, normals, areas = (to_host(own[sample]) for own in oriented[:3])
    mean = partial(np.average, axis=0, weights=areas.astype(np.float64))
    offsets = points - mean(points)
    flux, radius = mean((offsets * normals).sum(axis=1)), mean(np.linalg.norm(offsets, axis=1))
    openness = float(np.linalg.norm(mean(normals)))
    is_room = flux < -radius / 4 and openness < 1 / 2
    return (-0.5 if is_room else 0.5) * (1.0 if closed else 1 - openness)


def _require_faces(faces: Array, depth: int) -> None:
    if not len(faces):
        raise DataError(f"the points and their normals give no surface at depth {depth}")


def _require_room(engine: Engine, nodes: list[int]) -> None:
    """Raise if a tree with these nodes per level does not fit. All but the last level do."""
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
