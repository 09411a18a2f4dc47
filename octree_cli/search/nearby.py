"""The part of a stored tree that a few queries need, so that no index of the rest is built."""

import numpy as np

from octree_cli.runtime.arrays import Array
from octree_cli.search.searcher import Targets
from octree_cli.space.rounding import Reach, rounding_of
from octree_cli.tree import lookup
from octree_cli.tree.arrays import Tree
from octree_cli.tree.region import box_corners, places_in_box, ranges_touching

FEW = 64  # queries

# For the rounding of a distance, and for its underflow.
_MARGIN, _LEAST = 1 + 2.0**-40, 1e-150


def part_around(tree: Tree, positions: Array, k: int, radius: float) -> Targets | None:
    """A subset of the points that has each float64 position's `k` nearest within `radius`.

    None if they would be a large part of the tree.
    """
    positions = positions[np.isfinite(positions).all(axis=1)]
    leaves = lookup.locate(tree, positions.clip(*tree.cube_bounds[:2])).clip(0)
    places = [np.zeros(1, np.int64)]  # a search needs a point
    for position, first in zip(positions, lookup.point_ranges(tree, leaves)[0], strict=True):
        with np.errstate(over="ignore"):
            reach = Reach.of(radius, rounding_of(tree.points.dtype)).around(position)
            if 2 * k < len(tree.points):  # any k points bound the distance to the k nearest
                distances = np.linalg.norm(
                    tree.points[max(first - k, 0) : first + k] - position, axis=1
                )
                reach = np.fmin(reach, np.partition(distances, k - 1)[k - 1])
            reach = reach * _MARGIN + _LEAST
            corners = box_corners(position - reach, position + reach)
        if sum(map(len, places)) + ranges_touching(tree, corners)[1].sum() > len(tree.points) // 4:
            return None
        places.append(places_in_box(tree, corners))
    found = np.unique(np.concatenate(places))
    return Targets(tree.points.take(found, axis=0), tree.point_index[found])
