"""What an engine supplies for surfaces. The steps are in `octree_cli.surface`.

The kernels of the solver and the contour round each float32 operation alike on both engines.
"""

from typing import NamedTuple, Protocol

from octree_cli.runtime.arrays import Array

ABSENT = -1  # in place of a node or a sample

# A vertex stays this share of its edge away from either end, so that no two coincide.
LEAST_SHARE_OF_EDGE = 2.0**-9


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


class Samples(NamedTuple):
    """The points of a level, as one sample for each occupied cell. Lengths are in its cells."""

    nodes: Array  # as indices in the level
    offsets: Array  # (n, 3): of the centroid from the cell's low corner
    at_node: Array  # each node's sample, or ABSENT


class Equations(NamedTuple):
    """On one level: 6 f - the sum of f at the six face neighbours + the samples' pull = sources."""

    sources: Array
    stiffness: Array  # the samples' weights, spread over the nodes; negative if a node is fixed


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
    def neighbours(self, level: Families, nodes: Array) -> Array:
        """For some of the level's nodes, the number of the node or leaf at each of 27 sides."""

    def splat(self, level: Families, samples: Samples, amounts: Array) -> Array:
        """The samples' (n, 4) amounts, spread over the nodes by trilinear weights.

        The last column is -1 where one of the eight cells around a node's value is absent.
        """

    def divergence(self, level: Families, field: Array) -> Array:
        """Of the first three columns of a `splat`, by central differences."""

    def blur(self, level: Families, values: Array) -> Array:
        """By 1/4, 1/2 and 1/4 along each axis."""

    def restrict(self, level: Families, children: Array, finer: Array) -> Array:
        """The sum of the next level's values around each node, by trilinear weights.

        `children` has each node's family in that level, or ABSENT.
        """

    def prolong(self, level: Families, above: Families, values: Array) -> tuple[Array, Array]:
        """The values of the level above, interpolated at each node.

        Also, for each node, their sum at the places of its absent face neighbours on high sides.
        """

    def pull(
        self, level: Families, samples: Samples, weights: Array, values: Array, target: float
    ) -> Array:
        """(n, 4): each sample's offset, and its weight times its value's excess over the target."""

    def relax(
        self,
        level: Families,
        equations: Equations,
        at_node: Array,
        pulls: Array,
        values: Array,
        momentum: float,
        step: float,
        previous: Array,
    ) -> None:
        """One sweep of Chebyshev's iteration. It replaces the `previous` values of free nodes."""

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
