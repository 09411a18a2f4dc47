"""What an engine supplies for neighbour searches. The steps are in `octree_cli.search`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.space.rounding import Reach

FOREIGN = -1

# An index of triangles is in float64. Its tiles have these rows: x, y and z of three corners, the
# inverse squared length of the edge from each, and the unit normal. Those are 0 if there is none.
TRIANGLE_ROWS = 15
# Triangles are equally near to within this share of their size and their distance.
TRIANGLE_TIE = 2.0**-46

_SPARSE = 128  # with more points than this for each query, queries share too little of a walk


class Index(NamedTuple):
    """A tree of bounding boxes over points in curve order. W is the engine's `width`.

    A leaf is W consecutive points, and any other node W consecutive nodes. Nodes are numbered as
    in a heap: the root is 0, and the children of node i are W i + 1 to W i + W. Places after the
    last point hold infinity, and those after a level's last node a box from infinity to -infinity.
    """

    points: Array  # (n, 3); a point's index here is called its "place"
    rows: Array  # (n,) each point's row in the input
    tiles: Array  # (leaves, 3, W): the points again, axis by axis
    boxes: Array  # (nodes, 6, W): low x y z and high x y z of the children of each node but leaves
    first_leaf: int
    rounding: float = 0.0  # of the points or the queries, whichever are coarser
    magnitude: float = 0.0  # no point's |x| + |y| + |z| is greater


class Batch(NamedTuple):
    """Queries in the index's precision. They are answered faster if they follow such a curve."""

    points: Array
    rows: Array  # each one's row in the result
    first_place: int = FOREIGN  # if they are the index's own points, the place of the first

    def is_dense_in(self, index: Index) -> bool:
        return self.first_place != FOREIGN or len(self.rows) * _SPARSE >= len(index.rows)

    def part(self, block: slice) -> Batch:
        first = FOREIGN if self.first_place == FOREIGN else self.first_place + block.start
        return Batch(self.points[block], self.rows[block], first)


class Lists(NamedTuple):
    """The arrays that a search fills. An engine fills the whole row of each of its queries."""

    distances: Array  # flat
    indices: Array
    offsets: Array | None  # where each row starts; None if all are as long as the longest
    longest: int
    usual: int  # the mean length
    with_self: bool  # whether the index's own points lead their rows, or are left out of them


class Extent(NamedTuple):
    """Of a radius search. A query's own limit is the square of its reach, if that is greater."""

    limit: float
    reach: Reach

    def widest_limit(self, index: Index) -> float:
        """No query that has a neighbour in the index has a greater limit."""
        widest = float(self.reach.at(index.magnitude + 2 * self.reach.most))
        with np.errstate(over="ignore"):
            return max(self.limit, float(index.points.dtype.type(widest * widest)))


class SearchKernels(Protocol):
    """A squared distance is (dx dx + dy dy) + dz dz, each step rounded to the index's precision.

    Only points whose squared distance is below `limit` are neighbours.
    """

    width: int
    piece: int  # about how many neighbours to list at a time, where they are not kept

    def fit_leaves(self, index: Index) -> None:
        """Fill the tiles, and the boxes of the leaves."""

    def fit_nodes(self, index: Index, nodes: range) -> None:
        """Fill the boxes of one level's nodes from those of their children."""

    def in_blocks(self, work: Callable[[slice], None], queries: int, neighbours: int) -> None:
        """Call `work` for blocks of whole groups of queries, perhaps on several threads at once.

        The lists of a block, with so many `neighbours` each, take little memory.
        """

    def nearest(self, index: Index, batch: Batch, limit: float, lists: Lists) -> None:
        """Fill rows with the nearest neighbours, nearest first, then with infinity and -1."""

    def within(
        self, index: Index, batch: Batch, ball: Extent, lists: Lists, trails: Array | None
    ) -> None:
        """As `nearest`, where each row has room for all that `count` finds with no `most`."""

    def trails_for(self, index: Index, batch: Batch) -> Array | None:
        """Room in which `count` notes where the neighbours lie, if `within` can use that."""

    def count(
        self,
        index: Index,
        batch: Batch,
        ball: Extent,
        most: int,
        counts: Array,
        trails: Array | None,
    ) -> None:
        """Count each query's neighbours, itself included, up to `most`."""

    def offsets(self, counts: Array) -> tuple[Array, int, int]:
        """Where each row starts and the last ends, the sum of the counts, and the greatest."""

    def to_triangles(self, index: Index, batch: Batch, signed: bool) -> tuple[Array, Array]:
        """Each query's distance, and the place of a nearest triangle, in the batch's order.

        The index's `magnitude` bounds the size of a triangle.
        The sign is that of the nearest triangles' normals, each weighted by the angle that it spans
        around the nearest point (Baerentzen and Aanaes, 2005). They need not share their vertices.
        """


def pieces(kernels: SearchKernels, queries: int, neighbours: int) -> list[slice]:
    """Whole groups of queries, with about `kernels.piece` neighbours in each slice."""
    groups = kernels.piece // (neighbours * kernels.width) + 1
    return parallel.blocks(queries, groups * kernels.width)
