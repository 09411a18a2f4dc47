"""Which points go to which node of a COPC file.

A node has a grid of 128 cells a side, and takes the first point of each cell that no higher node
has a point in. So among sorted keys, a point belongs to the first level at which it opens a cell.
A node keeps all that is left in it if that is not much more, since small chunks compress badly.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.las.points import LasPoints
from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.morton import Cube

GRID_LEVELS = 7
LAST_LEVEL = MAX_DEPTH - GRID_LEVELS
LARGEST_LEAF = 200_000  # points in a node's cube, unless it is on the last level
_FEW_POINTS, _MOST_OVER_GRID = 256, 6
_KEYS_PER_CELL = 8 ** np.arange(1, LAST_LEVEL + 1, dtype=np.uint64)
_LEAST_RUN = 100  # points in a mean run of rising time, beyond which sorting gains nothing


class Node(NamedTuple):
    level: int
    key: int  # the `level` digits of its cell


class Members(NamedTuple):
    """A node, and the range of the sorted points that lie in its cube."""

    node: Node
    places: slice
    is_leaf: bool
    is_shared: bool  # with the points before or after those that were sorted


class Sorted(NamedTuple):
    keys: NDArray[np.uint64]
    rows: NDArray[np.int32]


def sort(las: LasPoints, cube: Cube, device: str) -> Sorted:
    """The points' sorted Morton keys at the greatest depth, and the row of each."""
    if not len(las.rows):
        return Sorted(np.zeros(0, np.uint64), np.zeros(0, np.int32))
    las.decode(points := np.empty((len(las.rows), 3)))

    def sort_on(engine: Engine) -> tuple[Array, Array]:
        return engine.sort_by_key(engine.adopt(points), len(points), cube, MAX_DEPTH)

    device = choice.for_work(device, len(points) >= effort.LEAST_TO_SORT)
    return Sorted(*map(to_host, choice.first_that_fits(device, sort_on, "sorting the points")))


class Levels:
    """The level of detail of each sorted point, and the nodes that follow from those.

    If the points are a stretch of a larger cloud, `before` and `after` are the keys just outside
    it. The stretch must be cut only through nodes of over LARGEST_LEAF points.
    """

    def __init__(
        self, ordered: Sorted, before: int | None = None, after: int | None = None
    ) -> None:
        keys = self._keys = ordered.keys
        self._rows = ordered.rows
        self._around = [key for key in (before, after) if key is not None]
        self._levels = np.zeros(len(keys), np.uint8)
        if before is not None:
            self._levels[:1] = _first_level(keys[:1] ^ np.uint64(before))

        def fill(block: slice) -> None:
            self._levels[1:][block] = _first_level(keys[1:][block] ^ keys[block])

        parallel.each(fill, parallel.blocks(len(keys) - 1))

    def nodes(self) -> Iterator[Members]:
        waiting = [(Node(0, 0), slice(0, len(self._keys)))]
        while waiting:
            node, places = waiting.pop()
            shift, total = 3 * (MAX_DEPTH - node.level), places.stop - places.start
            is_shared = any(key >> shift == node.key for key in self._around)
            is_leaf = node.level == LAST_LEVEL
            if total <= LARGEST_LEAF and not (is_shared or is_leaf):
                cells = int(np.count_nonzero(self._levels[places] <= node.level))
                is_leaf = total <= max(_FEW_POINTS, _MOST_OVER_GRID * cells)
            yield Members(node, places, is_leaf, is_shared)
            if is_leaf:
                continue
            children = np.arange(9, dtype=np.uint64) + np.uint64(8 * node.key)
            edges = places.start + self._keys[places].searchsorted(children << shift - 3)
            for octant, (start, stop) in enumerate(pairwise(edges.tolist())):
                if start < stop:
                    child = Node(node.level + 1, 8 * node.key + octant)
                    waiting.append((child, slice(start, stop)))

    def rows_of(self, members: Members) -> NDArray[np.int32]:
        """The sorted rows of a node's own points. There are none if higher nodes took them all."""
        levels, level = self._levels[members.places], members.node.level
        is_member = levels >= level if members.is_leaf else levels == level
        return np.sort(self._rows[members.places][is_member])


def _first_level(differences: NDArray[np.uint64]) -> Any:
    """A point's level, from the bits in which its key differs from the one before."""
    return LAST_LEVEL - _KEYS_PER_CELL.searchsorted(differences, side="right")


def in_time_order(las: LasPoints) -> LasPoints:
    """The points sorted by GPS time, since LAZ predicts each from the one before.

    They stay as they are if they already come in long runs, such as flight lines.
    """
    times = np.ascontiguousarray(las.field("gps_time"))
    if np.count_nonzero(times[1:] < times[:-1]) * _LEAST_RUN <= len(times):
        return las
    return las.take(np.argsort(times, kind="stable"))
