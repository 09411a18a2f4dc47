"""What an engine supplies for the jobs in `octree_cli.jobs`."""

from typing import NamedTuple, Protocol

from octree_cli.engines.searching import Lists
from octree_cli.runtime.arrays import Array

# A neighbourhood fixes no plane if its two least variances differ by under this much of its
# greatest: it is a line, or as thick one way as another.
LEAST_VARIANCE_GAP = 1e-6

# Offsets in a cell are summed as integers, which is exact in any order. This is their range.
CELL_STEPS = 2.0**60


class Cells(NamedTuple):
    """Occupied cells of a lattice, sorted by column and then by layer. Both arrays are int64."""

    columns: Array  # x * stride + y
    layers: Array  # z
    stride: int


class JobKernels(Protocol):
    def fit_planes(self, points: Array, piece: slice, lists: Lists) -> tuple[Array, Array]:
        """The normal and the curvature of each of `points[piece]`, from its list of neighbours.

        Both are float32. They are NaN where the list fixes no plane, or fixes one only through the
        rounding of its coordinates. A normal's largest component is positive.
        """

    def centre_cells(self, points: Array, offsets: Array, edge: float) -> tuple[Array, Array]:
        """For each cell, the index of its first point nearest to the centroid, and the centroid.

        Cell i has the points from `offsets[i]` up to `offsets[i + 1]`.
        """

    def join_cells(self, cells: Cells, point_count: Array) -> tuple[Array, Array]:
        """The components of cells that connect through faces, edges and corners.

        Returns for each cell its root, which is the first cell of its component; and the number of
        points in its component if it is a root, or else 0.
        """
