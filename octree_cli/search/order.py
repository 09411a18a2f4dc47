"""An order of points in which those that follow each other lie close together, at every scale.

The Hilbert curve at depth 21 is not enough: beside one stray point a thousand kilometres off, a
whole scan lies in a few cells. So crowded cells are sorted again, each in a cube of its own.
"""

from octree_cli.engines.base import Engine, gathered
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import joined_ranges
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import Cube

CROWD = 64  # a cell with more points than this must not be left in the input's order


def in_order(engine: Engine, points: Array, bounds: Bounds) -> tuple[Array, Array]:
    """The finite points in order, and the row of each. `bounds` are theirs."""
    keys, rows = _sort(engine, points, bounds)
    ordered = gathered(engine, points, rows)
    opens_crowd = keys[CROWD:] == keys[:-CROWD]
    # Most crowded cells hold only duplicate points. Seeing that is quicker than sorting them.
    if not (opens_crowd.any() and _any_differs_from_next(ordered, opens_crowd)):
        return ordered, rows
    del ordered
    _sort_crowds(engine, points, keys, rows)
    return gathered(engine, points, rows), rows


def _any_differs_from_next(points: Array, chosen: Array) -> bool:
    x, y, z = (points[: len(chosen)] != points[1 : len(chosen) + 1]).T
    return bool(((x | y | z) & chosen).any())


def _sort(engine: Engine, points: Array, bounds: Bounds) -> tuple[Array, Array]:
    cube = Cube.around(bounds.low, bounds.high)
    return engine.sort_by_key(points, bounds.finite, cube, MAX_DEPTH, hilbert=True)


def _sort_crowds(engine: Engine, points: Array, cells: Array, rows: Array) -> None:
    """Reorder `rows` within long runs of equal `cells`. A round is 2**20 times as fine as the last.

    Only duplicate points stay crowded, and a search skips those.
    """
    xp, places = namespace(rows), None
    while (opens_crowd := cells[CROWD:] == cells[:-CROWD]).any():
        edges = xp.flatnonzero(xp.diff(xp.pad(opens_crowd, 1)))
        starts, sizes = edges[::2], edges[1::2] + CROWD - edges[::2]
        members, crowd = joined_ranges(starts, sizes)
        places = members if places is None else places[members]
        crowded = rows[places]

        # Measured from their first points, all crowds fit one small cube and share one sort.
        first_points = points[crowded[sizes.cumsum() - sizes]]
        offsets = gathered(engine, points, crowded) - gathered(engine, first_points, crowd)
        bounds = engine.bounds(offsets)
        if bounds.low == bounds.high:
            return
        keys, by_key = _sort(engine, offsets, bounds)
        by_crowd = xp.argsort(crowd[by_key], kind="stable")
        rows[places], keys = crowded[by_key[by_crowd]], keys[by_crowd]
        cells = xp.pad((keys[1:] != keys[:-1]) | (crowd[1:] != crowd[:-1]), (1, 0)).cumsum()


def are_distinct(ordered: Array) -> Array:
    """False for each point that repeats the one before it."""
    x, y, z = (ordered[1:] != ordered[:-1]).T
    return namespace(ordered).pad(x | y | z, (1, 0), constant_values=True)
