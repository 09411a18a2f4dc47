"""The points in a box."""

from typing import Any

from octree_cli.arrays import Array, as_points, namespace, where_it_lives
from octree_cli.region import box_corners, inside_box, rows_in_box
from octree_cli.tree import Tree


def crop(cloud: Any, low: Any, high: Any) -> Array:
    """The rows of the points between two corners, faces included, ascending."""
    corners = box_corners(low, high)
    if isinstance(cloud, Tree):
        return rows_in_box(cloud, corners)
    points = as_points(cloud)
    with where_it_lives(points):
        return namespace(points).flatnonzero(inside_box(points, corners))
