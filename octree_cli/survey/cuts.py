"""Where to cut the sorted points, from a histogram of their keys."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
CountBelow = Callable[[Keys], NDArray[np.int64]]  # for ascending keys, the points before each

_CELLS_IN_A_SHARD = 16  # at least; so a cut misses its aim by at most this part of a shard


class Cuts(NamedTuple):
    """Shard i + 1 starts with point `points[i]`, and with the nodes whose keys are `keys[i]` up.

    Every node that a cut passes through has children, or lies at full depth. Only a node at full
    depth has its points cut. They all have the key `keys[i] - 1`. More than a leaf of them come
    before the cut, so that the shard which owns that node's ancestors splits them.
    """

    keys: Keys
    points: NDArray[np.int64]


def even_cuts(count_below: CountBelow, points: int, depth: int, leaf_size: int, most: int) -> Cuts:
    """The cuts for shards of at most `most` points, or up to `leaf_size` more."""
    slack = most // _CELLS_IN_A_SHARD
    shards = 1 if points <= most else -(-points // (most - slack))
    targets = np.array([points * shard // shards for shard in range(1, shards)], np.int64)

    # Each cut follows the cell that holds its target, one digit a round, until that cell is small.
    keys, firsts = np.zeros(len(targets), np.uint64), np.zeros_like(targets)
    unsettled = np.arange(len(targets) if points > leaf_size else 0)
    for level in range(1, depth + 1):
        if not len(unsettled):
            break
        cells, cell_of = np.unique(keys[unsettled], return_inverse=True)
        edges = cells[:, None] + (np.arange(9, dtype=np.uint64) << 3 * (depth - level))
        below = count_below(edges.reshape(-1)).reshape(edges.shape)
        child = (below[cell_of, 1:] <= targets[unsettled, None]).sum(axis=1)
        keys[unsettled], firsts[unsettled] = edges[cell_of, child], below[cell_of, child]
        unsettled = unsettled[np.diff(below)[cell_of, child] > max(slack, leaf_size)]

    among_equal_keys = unsettled[targets[unsettled] - firsts[unsettled] > leaf_size]
    keys[among_equal_keys] += 1
    firsts[among_equal_keys] = targets[among_equal_keys]
    distinct = np.diff(firsts, prepend=0) > 0
    return Cuts(keys[distinct], firsts[distinct])
