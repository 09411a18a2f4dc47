"""Kernels over nodes: the node arrays from sorted keys.

A "split" is a node that has children. Splits are numbered like nodes, level by level and by key,
so the children of split s are nodes 1 + 8s to 8 + 8s. Keys are viewed as signed here, since numba
makes floats of sums that mix int64 and uint64.
"""

import numpy as np

from octree_cli.engines.cpu.bits import leading_zeros, trailing_zeros
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

# The columns of the list of splits. FIRST_BELOW is the first split of the next level that does
# not lie before this one.
LEVEL, FIRST_POINT, FIRST_BELOW = range(3)

_FEW_POINTS = 127  # so few that a byte counts them, and reading all beats eight searches


@helper
def _levels_shared(a: int, b: int, depth: int) -> int:
    """The number of levels, the root's included, on which two keys lie in the same node."""
    bit_length: int = 64 - leading_zeros(np.int64(a ^ b))
    return depth + 1 - (bit_length + 2) // 3


@kernel
def walk_span(
    keys: Array, start: int, stop: int, depth: int, leaf_size: int, counts: Array, splits: Array
) -> None:
    """Add the splits whose first point is in a span to each level's count.

    If `splits` has rows, `counts` holds the number of each level's next split; list them there.
    """
    for i in range(start, min(stop, len(keys) - leaf_size)):
        # The point before must lie in another node, and the point `leaf_size` after in the same.
        opened = _levels_shared(keys[i - 1], keys[i], depth) if i else 0
        full = min(_levels_shared(keys[i], keys[i + leaf_size], depth), depth)
        for level in range(opened, full):
            split = counts[level]
            counts[level] += 1
            if len(splits):
                splits[split, LEVEL] = level
                splits[split, FIRST_POINT] = i
                splits[split, FIRST_BELOW] = counts[level + 1]


@helper
def _first_above(keys: Array, start: int, stop: int, key: int) -> int:
    left = stop - start
    while left:
        half = left >> 1
        start += (left - half) * (keys[np.uint64(start + half)] <= key)
        left = half
    return start


@helper
def _octant_tally(keys: Array, start: int, stop: int, corner: int, shift: int) -> int:
    """Byte i counts the keys in child i of the node at `corner`."""
    tally = 0
    for at in range(start, stop):
        octant = (keys[np.uint64(at)] - corner) >> shift
        tally += (octant < 8) << 8 * (octant & 7)
    return tally


@kernel
def emit_children(
    keys: Array,
    depth: int,
    leaf_size: int,
    splits: Array,
    start: int,
    stop: int,
    nodes: tuple[Array, ...],
) -> None:
    """Write the children of splits `start` to `stop`, and the `parent` of their children."""
    node_keys, first_point, point_count, parent, first_child = nodes
    for split in range(start, stop):
        level, first = splits[split, LEVEL], splits[split, FIRST_POINT]
        below = splits[split, FIRST_BELOW]
        last_on_level = split + 1 == len(splits) or splits[split + 1, LEVEL] != level
        limit = len(keys) if last_on_level else splits[split + 1, FIRST_POINT]
        shift = 3 * (depth - level - 1)
        corner = keys[first] >> (shift + 3) << (shift + 3)

        is_small = limit - first <= _FEW_POINTS
        tally = _octant_tally(keys, first, limit, corner, shift) if is_small else 0
        begin, has_children = first, 0
        for octant in range(8):
            node, key = np.uint64(1 + 8 * split + octant), corner + (octant << shift)
            if is_small:
                count = tally >> 8 * octant & 0xFF
            else:
                count = _first_above(keys, first, limit, key + ((1 << shift) - 1)) - begin
            node_keys[node], first_point[node], point_count[node] = key, begin, count
            first_child[node] = -1
            has_children |= (count > leaf_size) << octant
            begin += count

        # A loop over the set bits mispredicts once, and a test of each child several times.
        while has_children and shift:
            node = np.uint64(1 + 8 * split + trailing_zeros(has_children))
            first_child[node] = 1 + 8 * below
            for child in range(8):
                parent[np.uint64(1 + 8 * below + child)] = node
            has_children &= has_children - 1
            below += 1
