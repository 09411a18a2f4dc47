"""The points in a box."""

from typing import Any

from octree_cli.arrays import Array, as_points
from octree_cli.region import box_corners, rows_in_box, rows_inside
from octree_cli.tree import Tree


def crop(cloud: Any, low: Any, high: Any) -> Array:
    """The rows of the points between two corners, faces included, ascending."""
    corners = box_corners(low, high)
    if isinstance(cloud, Tree):
        return rows_in_box(cloud, corners)
    return rows_inside(as_points(cloud), corners)
