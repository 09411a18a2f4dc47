"""The GPU's side of a forest: each launch has a row of blocks for each tree."""

import cupy
import numpy as np

from octree_cli.engines.forest import ForestSplits, Table
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import blocks_for, kernel
from octree_cli.engines.gpu.search import WARP
from octree_cli.engines.gpu.sort import Keys
from octree_cli.engines.gpu.sources import BLOCK, LINK_BLOCK, LINK_FAMILIES
from octree_cli.engines.nodes import Nodes
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import key_dtype

_POINTS_PER_BLOCK = 16 * BLOCK  # where a block ends with a reduction
_KEY_BITS = 63


class GpuForest:
    def bounds(self, points: Array, trees: Table) -> list[Bounds]:
        grid = _grid(trees["rows"], _POINTS_PER_BLOCK)
        parts = cupy.ndarray((len(trees), 7, grid[0]), np.float64)
        bounds = kernel("bounds", "forest_bounds", real_size=points.itemsize)
        bounds(grid, BLOCK, points, _uploaded(trees), parts)
        return Bounds.of_each(parts.get())

    def sort(self, points: Array, trees: Table) -> tuple[Array, Array, Array]:
        """A tree's number goes above its keys. If there is no room, a second sort goes by it."""
        table, finite, depth = _uploaded(trees), int(trees["points"].sum()), trees["depth"].max()
        key_bits, number_bits = 3 * int(depth), (len(trees) - 1).bit_length()
        has_room = key_bits + number_bits <= _KEY_BITS
        bits, rule = key_bits + number_bits * has_room, (table, has_room << key_bits)
        dtype, grid = np.uint32 if bits < 32 else np.uint64, _grid(trees["rows"], _POINTS_PER_BLOCK)
        keys, rows = Keys(points, dtype, bits, "forest_keys", rule, grid=grid).sorted(finite)
        if not has_room:
            numbers = cupy.asarray(trees["first_row"]).searchsorted(rows, side="right")
            order = cupy.argsort(numbers.astype(np.int32), kind="stable")
            keys, rows = keys[order], rows[order]
        ordered = cupy.ndarray((finite, 3), points.dtype)
        gather = kernel(
            "gather", "forest_gather", real_size=points.itemsize, key_size=keys.itemsize
        )
        gather(_grid(trees["points"], BLOCK), BLOCK, points, table, keys, rows, ordered)
        return keys.astype(key_dtype(depth), copy=False), rows, ordered

    def count_splits(self, keys: Array, trees: Table, leaf_size: int) -> ForestSplits:
        shape = len(trees), MAX_DEPTH
        counts = cupy.ndarray((*shape, WARP), np.int32), cupy.ndarray(shape, np.int32)
        count = kernel("nodes", "forest_count_splits", key_size=keys.itemsize)
        count((1, len(trees)), WARP * WARP, keys, _uploaded(trees), leaf_size, *counts)
        return ForestSplits(counts[1].get(), counts)

    def emit_nodes(
        self, keys: Array, trees: Table, leaf_size: int, splits: ForestSplits, nodes: Nodes
    ) -> None:
        forest = keys, _uploaded(trees), leaf_size
        listed = cupy.ndarray((len(nodes.keys) // 8, 3), np.int32)
        list_splits = kernel("nodes", "forest_list_splits", key_size=keys.itemsize)
        list_splits((WARP * WARP // BLOCK, len(trees)), BLOCK, *forest, *splits.before_span, listed)
        emit = kernel("nodes", "forest_emit_nodes", key_size=keys.itemsize)
        emit(_grid(trees["nodes"], 4 * BLOCK), BLOCK, *forest, listed, *nodes)

    def link(self, trees: Table, nodes: Nodes, neighbours: Array) -> None:
        kernel("neighbours", "forest_link_nodes", key_size=nodes.keys.itemsize)(
            _grid(trees["nodes"], 8 * LINK_FAMILIES), LINK_BLOCK, _uploaded(trees),
            nodes.keys, nodes.first_child, *card_of(neighbours).tables, neighbours,
        )  # fmt: skip


def _uploaded(trees: Table) -> Array:
    """CUDA stages memory that is not pinned before it returns, so the table may change again."""
    table = cupy.cuda.alloc(trees.nbytes)
    table.copy_from_host_async(trees.ctypes.data, trees.nbytes)
    return cupy.ndarray(trees.nbytes, np.uint8, table)


def _grid(sizes: Array, per_block: int) -> tuple[int, int]:
    """Blocks stride over a tree that is far above the mean, so that few blocks are idle."""
    items = sizes.tolist()
    return blocks_for(min(max(items), 4 * sum(items) // len(items)), per_block), len(items)
