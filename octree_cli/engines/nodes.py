"""The node arrays that an engine fills, and the counts that come before them."""

from typing import NamedTuple

from octree_cli.runtime.arrays import Array

# Siblings start at node 1. With so many spare rows before node 0, they start on a cache line.
LEAD = 31


class Splits(NamedTuple):
    """How many nodes have children. Engines count them in spans of the sorted keys."""

    per_level: list[int]  # for levels 0 to depth - 1
    before_span: Array  # for each level and span, how many lie in earlier spans


class Nodes(NamedTuple):
    keys: Array
    first_point: Array
    point_count: Array
    parent: Array
    first_child: Array
