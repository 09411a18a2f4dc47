"""A shard's rows of the neighbour table, which name nodes of other shards too.

They follow from the rule in `adjacency`. The engines' kernels number only one shard's nodes.
"""

import numpy as np

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.space.adjacency import COLUMNS, ROOT_ROW, SELF, rows_of_children
from octree_cli.survey.array import ShardedArray
from octree_cli.survey.layout import Layout

_FAMILIES_AT_ONCE = 1 << 10


def neighbour_table(layout: Layout, shard: int, own: Array, first_child: ShardedArray) -> Array:
    """The shard's rows of the neighbour table, from `own`, its part of `first_child`.

    On each level, the row of an earlier shard's node that reaches into this one is carried along.
    """
    starts, depth = layout.level_starts(shard), len(layout.shard_nodes) - 1
    table = np.empty((len(own), COLUMNS), own.dtype)
    rows = ROOT_ROW[None].astype(own.dtype)
    for level in range(depth + 1):
        first, stop = layout.shard_nodes[level, shard : shard + 2].tolist()
        reaches_in = int(layout.shard_keys[shard]) % 8 ** (depth - level) > 0
        if first - reaches_in == stop:
            break
        rows = rows[first - reaches_in - rows[0, SELF] : stop - rows[0, SELF]]
        part = slice(*starts[level : level + 2])
        table[part] = rows[reaches_in:]
        parents = rows[np.append([True] * reaches_in, own[part] >= 0).astype(bool)]
        rows = _rows_below(parents, own[part], first, first_child)
    return table


def _rows_below(parents: Array, own: Array, first: int, first_child: ShardedArray) -> Array:
    """The children's rows. `own` is the shard's part of `first_child`, from node `first` on."""
    rows = np.empty((len(parents), 8, COLUMNS), parents.dtype)
    places = parents - parents.dtype.type(first)
    is_own = (places >= 0) & (places < len(own))
    cousins = np.append(own, own.dtype.type(-1))[np.where(is_own, places, -1)]
    elsewhere = ~is_own & (parents >= 0)
    cousins[elsewhere] = first_child[parents[elsewhere]]

    def fill(block: slice) -> None:
        rows[block] = rows_of_children(cousins[block])

    parallel.each(fill, parallel.blocks(len(rows), _FAMILIES_AT_ONCE))
    return rows.reshape(-1, COLUMNS)
