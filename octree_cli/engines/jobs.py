"""What an engine supplies for the jobs in `octree_cli.jobs`."""

from typing import Protocol

from octree_cli.arrays import Array
from octree_cli.engines.searching import Lists

# A neighbourhood fixes no plane if its two least variances differ by under this much of its
# greatest: it is a line, or as thick one way as another.
LEAST_VARIANCE_GAP = 1e-6

# Offsets in a cell are summed as integers, which is exact in any order. This is their room.
CELL_STEPS = 2.0**60


class JobKernels(Protocol):
    def fit_planes(self, points: Array, piece: slice, lists: Lists) -> tuple[Array, Array]:
        """For each of `points[piece]`, its list's direction of least variance and that share of it.

        Both are float32, and NaN where the list fixes no plane, or would not but for the rounding
        of its coordinates. A normal's largest component is positive.
        """

    def centre_cells(self, points: Array, offsets: Array, edge: float) -> tuple[Array, Array]:
        """For each cell, the first of its points that is nearest to their centroid, and that.

        Cell i has the points from `offsets[i]` up to `offsets[i + 1]`.
        """

    def join_cells(
        self, neighbours: Array, point_count: Array, cells: Array
    ) -> tuple[Array, Array]:
        """For each of `cells`, the occupied nodes of one level, the least that it connects to.

        And by node: for such a least one, the points in all that connect to it; else 0.
        """
