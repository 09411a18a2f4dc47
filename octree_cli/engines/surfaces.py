"""What an engine supplies for surfaces. The steps are in `octree_cli.surface`.

The kernels of the solver and the contour round each float32 operation alike on both engines.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from octree_cli.runtime.arrays import Array

ABSENT = -1  # in place of a node or a sample

# A vertex stays this share of its edge away from either end, so that no two coincide.
LEAST_SHARE_OF_EDGE = 2.0**-9


Sweeps = Sequence[tuple[float, float]]  # the momentum and the step of each


class Families(NamedTuple):
    """One level of a tree in which every node with children has all its 27 neighbours.

    Nodes are numbered through all levels, from the coarsest on. A level's own arrays start at its
    `first` node, and in them nodes 8 f to 8 f + 7 are the children of `parents[f]`. A node's value
    lies at the low corner of its cell.
    """

    first: int
    parents: Array  # (families,), as indices in the level above
    # (families, 27): for each neighbour of the parent, its first child, or itself if it is a leaf
    cousins: Array

    @property
    def nodes(self) -> int:
        return 8 * len(self.parents)


# The columns that are summed over a cell's points, in float64. All but the last are weighted by the
# points' areas, and are in the level's cells.
SUMS = 9
OFFSET, NORMAL, AREA, SCALE, NEEDED_WITHIN = 0, 3, 6, 7, 8


class Occupied(NamedTuple):
    """The cells of a level that hold points, in Morton order. Lengths are in those cells."""

    keys: Array  # int64
    parents: Array  # among the occupied cells of the level above
    offsets: Array  # (n, 3): of the centroid from the low corner
    amounts: Array  # (n, 4): the normals that are splatted on this level, and the area
    bends: Array  # 1 less the length of the mean normal, if it is last
    is_needed: Array  # whether it or a cell within it has such normals
    is_last: Array  # whether no cell within it has


class Samples(NamedTuple):
    """The occupied cells of a level, among its nodes."""

    nodes: Array  # as indices in the level, or ABSENT
    offsets: Array
    at_node: Array  # each node's sample, or ABSENT


class Equations(NamedTuple):
    """On one level: 6 f - the sum of f at the six face neighbours + the samples' pull = sources."""

    sources: Array
    stiffness: Array  # the samples' weights, spread over the nodes; negative if a node is fixed
    weights: Array  # of the samples, which pull the values at their centroids to the target
    target: float


class Contour(NamedTuple):
    """Over the nodes of all levels.

    A vertex lies between the values of two leaves that share a face. It belongs to the finer leaf,
    or else to the lower one.
    """

    values: Array  # positive inside
    is_leaf: Array  # uint8
    crossings: Array  # uint8: bits 0 to 2 for a vertex up x, y and z, and bits 3 to 5 for one down
    first_vertex: Array  # of each family


class SurfaceKernels(Protocol):
    def coarsen(self, cells: Occupied, sums: Array, edges: Array, least_share: float) -> Array:
        """Fill a level's cells from their SUMS and keys, and return the sums of their parents.

        Parent i has the cells from `edges[i]` up to `edges[i + 1]`. A cell keeps the share of its
        normals by which it is over half its points' scale, and at least `least_share`.
        """

    def mark_parents(self, level: Families, nodes: Array, finer: Occupied) -> Array:
        """Whether each node or one of its neighbours has a `finer` cell that is needed.

        `nodes` are those of the level's own occupied cells.
        """

    def link(self, above: Families, children: Array, corners: Array, level: Families) -> Array:
        """Fill the level's cousins, and return its parents' corners, in its own cells.

        `children` has the family of each node above, or ABSENT. `corners` are those of that level.
        """

    def place_samples(
        self, level: Families, cells: Occupied, nodes_above: Array, children: Array
    ) -> Samples:
        """A cell gets no node at the rim of the level, where some of its corners have none."""

    def splat(self, level: Families, samples: Samples, amounts: Array) -> Array:
        """The samples' (n, 4) amounts, spread over the nodes by trilinear weights.

        The last column is -1 where one of the eight cells around a node's value is absent.
        """

    def divergence(self, level: Families, field: Array) -> Array:
        """Of the first three columns of a `splat`, by central differences."""

    def blur(self, level: Families, values: Array) -> Array:
        """By 1/4, 1/2 and 1/4 along each axis."""

    def restrict(self, level: Families, children: Array, finer: Array) -> Array:
        """The sum of the next level's values around each node, by trilinear weights."""

    def prolong(self, level: Families, above: Families, values: Array) -> tuple[Array, Array]:
        """The values of the level above, interpolated at each node.

        Also, for each node, their sum at the places of its absent face neighbours on high sides.
        """

    def relax(
        self, level: Families, samples: Samples, equations: Equations, values: Array, sweeps: Sweeps
    ) -> Array:
        """The values after sweeps of Chebyshev's iteration, which may overwrite the given ones."""

    def find_crossings(self, level: Families, contour: Contour) -> Array:
        """Fill the level's `crossings`. Returns the number of triangles of each of its nodes."""

    def place_vertices(
        self, level: Families, contour: Contour, corners: Array, edge: int, vertices: Array
    ) -> None:
        """Fill the level's vertices. `corners` of families and the nodes' `edge` are in cells."""

    def join_faces(self, faces: Array, is_chosen: Array) -> Array:
        """For each vertex, the first that edges between chosen vertices connect it with."""

    def list_triangles(
        self, level: Families, contour: Contour, nodes: Array, starts: Array, triangles: Array
    ) -> None:
        """Fill the triangles of some of the level's nodes, each from its start on."""
