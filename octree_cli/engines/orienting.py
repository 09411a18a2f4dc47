"""What an engine supplies to make normals consistent. The steps are in `surface.orientation`.

A group of points is named by one of them. A mark is twice a group, plus 1 to turn over.
"""

from typing import NamedTuple, Protocol

from octree_cli.runtime.arrays import Array

FULL_VOTE = 1 << 12


class Voters(NamedTuple):
    """For each point of an index. All but the points are float32."""

    points: Array
    normals: Array
    noise: Array  # the squared length of a step that may be only noise
    trust: Array  # 0 to 1


class Links(NamedTuple):
    """In any order. A link from a group to itself is an empty place."""

    ends: Array  # (n, 2) groups
    votes: Array  # int64, positive if their normals agree


class OrientationKernels(Protocol):
    def vote(self, voters: Voters, places: Array, nearest: Array, links: Links) -> None:
        """Fill as many links for each of the `places`, to points spread over its row of `nearest`.

        One normal is mirrored in the plane between the two points (Xie et al., 2003). That is right
        across a sharp edge and through a thin plate. It is wrong for noise, so a pair counts for
        less the more it lies along its normals. Unless the mirror decides, it needs trust too.
        """

    def join_groups(self, links: Links, sizes: Array, least: float, marks: Array) -> Array:
        """Each group joins the one of its most decided link, or of equal links the last.

        Such a link needs over `least` votes times the root of the lesser size less 1. Updates the
        groups' `sizes` and the points' `marks`, and returns the groups' marks.
        """

    def merge_links(self, links: Links, count: int, marks: Array) -> tuple[Links, int]:
        """The summed links between the marked groups, and their number, from `count` links."""
