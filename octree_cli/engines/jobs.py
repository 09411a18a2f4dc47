"""What an engine supplies for the jobs in `octree_cli.jobs`."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from octree_cli.engines.searching import Batch, Index, Lists
from octree_cli.runtime.arrays import Array
from octree_cli.space.rounding import Reach, Spacing

# A neighbourhood fixes no plane if its two least variances differ by under this much of its
# greatest: it is a line, or as thick one way as another.
LEAST_VARIANCE_GAP = 1e-6

# A variance under this much of the mean's square is only the rounding of the sums.
LEAST_VARIANCE = 2.0**-32
# So is a least variance under this much of the total. It counts as 0.
LEAST_SHARE = 2.0**-45

# The moments of some points are their count, and the sums of x, y, z, xx, yy, zz, xy, xz and yz,
# in float64. They are taken about a position nearby, so that map coordinates lose nothing.
MOMENTS = 10

# Offsets in a cell are summed as integers, which is exact in any order. This is their range.
CELL_STEPS = 2.0**60

SUM, LEAST, GREATEST = range(3)
REDUCED_TYPES = "float32", "float64", "int64", "uint64"


class Cells(NamedTuple):
    """Occupied cells of a lattice, sorted by column and then by layer. Both arrays are int64."""

    columns: Array  # x * stride + y
    layers: Array  # z
    stride: int


class Grouped(NamedTuple):
    """Points by cell. Cell i has those from `offsets[i]` up to `offsets[i + 1]`."""

    points: Array
    rows: Array
    offsets: Array
    cells: Cells


class Runs(NamedTuple):
    """Ranges of an array, none of them empty. Both arrays are int64."""

    starts: Array
    sizes: Array


class Shapes(NamedTuple):
    """What the covariance of each query's neighbours shows. The arrays are float32.

    All but the eigenvalues are NaN where the neighbours fix no plane, or fix one only through the
    rounding of their coordinates. The last two arrays have no rows if they are not wanted.
    """

    normals: Array  # (n, 3); the largest component is positive
    curvature: Array
    eigenvalues: Array  # (n, 3), falling
    roughness: Array  # from the query to the plane of its neighbours other than itself

    def part(self, rows: slice) -> Shapes:
        return Shapes(*(array[rows] for array in self))


class Planes(NamedTuple):
    """What points are aligned to."""

    points: Array
    normals: Array  # float32, as long as they are trusted: 0 to 1
    reaches: Array  # float32: a point that lies farther along a plane is past the surface's edge


class Pairs(NamedTuple):
    """Moved points, each with its nearest plane. They have the precision of the planes."""

    points: Array
    normals: Array  # as those of planes, before they were moved
    nearest: Array
    distances: Array  # to the nearest planes' points, or triangles


# A pair's row is the change of its residual with each of 3 turns and 3 shifts, the residual, and 1.
PAIR_ROW = 8
REACH_PER_HEIGHT = 0.4  # that is added to a plane's reach, for the error of its normal


def half_ulp(points: Array) -> float:
    """How far storing a coordinate may have moved it, as a fraction of its size."""
    return float(np.finfo(points.dtype).eps) / 2


class JobKernels(Protocol):
    def fit_to_lists(
        self, index: Index, batch: Batch, lists: Lists, k: int, shapes: Shapes
    ) -> Array:
        """Fill the shapes of the first `k` of each list, and of the query if lists leave it out.

        The lists have one length, and hold places in the index. Where equally near points contest
        the last places, those with the least x, then y, then z get them. Returns for each
        list whether those reach its end, so that there may be more.
        """

    def sum_moments(self, index: Index, nodes: range, moments: Array) -> None:
        """Fill the moments of one level's nodes, each about the low corner of its box."""

    def fit_to_balls(
        self, index: Index, moments: Array, batch: Batch, limit: float, reach: Reach, shapes: Shapes
    ) -> Array:
        """Fill the shapes of the neighbours that `SearchKernels.count` finds. Returns their counts.

        Both are in the batch's order. A node that lies wholly in a ball is added in one step.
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

    def space_out(self, grouped: Grouped, chosen: Array, spacing: Spacing, kept: Array) -> None:
        """In each chosen cell, keep in turn the points that are not too near to a kept one.

        The chosen cells ascend, and no two touch. A cell's kept points and rows move to its start,
        and `kept` counts them.
        """

    def sum_cylinders(
        self, index: Index, moments: Array, axes: Batch, normals: Array, sizes: tuple[Reach, Reach]
    ) -> Array:
        """(n, 3): the count of the points in each cylinder, and the sum and the sum of squares of
        their heights along it. The queries are float64, and `sizes` are the radius and half the
        length. A cylinder whose normal is NaN is empty.
        """

    def move(self, points: Array, pose: NDArray[np.float64]) -> Array:
        """By a 4 by 4 matrix, in the points' precision."""

    def sum_pairs(
        self, pairs: Pairs, planes: Planes, pose: NDArray[np.float64], scale: float
    ) -> NDArray[np.float64]:
        """The weighted sum of the outer products of the pairs' rows.

        The residual is along the mean of the two normals (Rusinkiewicz, 2019). The weight is the
        plane's trust, less if the normals differ, times Geman and McClure's at this scale.
        """

    def reduce_runs(self, values: Array, rows: Array, runs: Runs, how: int, results: Array) -> None:
        """Row i of `results` gets the sum, least or greatest of `values[rows[run i]]`, in order.

        `values` has two axes and one of the REDUCED_TYPES. `results` has that type in 64 bits.
        """
