"""The GPU engine: buffers and launch shapes for the kernels in `cuda/`."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from octree_cli.adjacency import CHILD_TABLE, COLUMNS, PARENT_TABLE
from octree_cli.arrays import Array
from octree_cli.engines.base import Nodes, Splits
from octree_cli.engines.gpu import sources
from octree_cli.engines.gpu.launch import blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK, SPANS
from octree_cli.engines.gpu.transfer import upload
from octree_cli.morton import Cube, key_dtype

_SPAN_BLOCKS = SPANS * 32 // BLOCK


class GpuEngine:
    """Works on CuPy's current stream, and waits for it only where the host needs a number."""

    name = "gpu"

    def __init__(self) -> None:
        # Blocks for the kernels that stride over all points and end in a reduction.
        self._resident_blocks: int = 4 * cupy.cuda.Device().attributes["MultiProcessorCount"]
        kernel("neighbours", "link_root")  # fails here if this CuPy cannot compile for the card

    def hardware(self) -> str:
        name: bytes = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"]
        return name.decode()

    def view(self, points: Any) -> Array:
        """Any library's GPU array as a CuPy array."""
        return points if isinstance(points, cupy.ndarray) else cupy.from_dlpack(points)

    def working_on(self, points: Array) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(points.device.id) if isinstance(points, cupy.ndarray) else nullcontext()

    def adopt(self, points: Array) -> Array:
        return points if isinstance(points, cupy.ndarray) else upload(points)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return cupy.ndarray(shape, dtype)

    def reserve(self, size: int) -> None:
        """A GPU does not overcommit: `empty` itself fails."""

    def free_bytes(self) -> int:
        return int(cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def bounds(self, points: Array) -> NDArray[np.float64]:
        blocks = min(blocks_for(len(points)), self._resident_blocks)
        parts = self.empty((7, blocks), np.float64)
        bounds = kernel("bounds", "bounds", real_size=points.itemsize)
        bounds(blocks, BLOCK, points, len(points), parts)
        return np.asarray(parts.get())

    def sort_by_key(
        self, points: Array, finite: int, cube: Cube, depth: int
    ) -> tuple[Array, Array]:
        count = len(points)
        keys = self.empty((count,), key_dtype(depth))
        passes = blocks_for(3 * depth, sources.RADIX_BITS)
        tile = sources.SORT_BLOCK * sources.SORT_ITEMS[keys.itemsize]
        tiles = blocks_for(count, tile)
        tally = cupy.zeros((passes + 1 + passes * tiles) << sources.RADIX_BITS, np.int32)

        morton_keys = kernel("keys", "morton_keys", real_size=points.itemsize, key_size=keys.itemsize)
        blocks = min(blocks_for(count), self._resident_blocks)
        morton_keys(blocks, BLOCK, points, count, *cube.origin, cube.size, depth, passes, keys, tally)

        sort_pass = kernel("sort", "sort_pass", key_size=keys.itemsize)
        smem = max(tile * (4 + keys.itemsize), (sources.SORT_BLOCK // 8 << sources.RADIX_BITS) * (2 if "MODE 1" in sources.EXTRA else 1))
        if not hasattr(sort_pass, "ok"):
            sort_pass.function.max_dynamic_shared_size_bytes = sort_pass.ok = smem
        rows, spare_rows = self.empty((count,), np.int32), self.empty((count,), np.int32)
        spare_keys = self.empty((count,), keys.dtype)
        for index in range(passes):
            sort_pass(
                blocks_for(count, tile), sources.SORT_BLOCK,
                keys, rows, count, index, passes, tiles, tally, spare_keys, spare_rows, smem=smem
            )  # fmt: skip
            keys, rows, spare_keys, spare_rows, count = spare_keys, spare_rows, keys, rows, finite
        return keys[:finite], rows[:finite]

    def count_splits(self, keys: Array, depth: int, leaf_size: int) -> Splits:
        table = self.empty((depth * SPANS + depth,), np.int32)
        count = kernel("nodes", "count_splits", key_size=keys.itemsize)
        count(_SPAN_BLOCKS, BLOCK, keys, len(keys), depth, leaf_size, table)
        per_level = table[depth * SPANS :]
        scan = kernel("nodes", "scan_splits", key_size=keys.itemsize)
        scan(depth, sources.SCAN_BLOCK, table, per_level)
        return Splits(per_level.get().tolist(), table)

    def gather(self, points: Array, rows: Array) -> Array:
        ordered = self.empty((len(rows), 3), points.dtype)
        gather = kernel("gather", "gather", real_size=points.itemsize)
        gather(blocks_for(len(rows)), BLOCK, points, rows, len(rows), ordered)
        return ordered

    def emit_nodes(
        self, keys: Array, depth: int, leaf_size: int, splits: Splits, nodes: Nodes
    ) -> None:
        total = sum(splits.per_level)
        listed = self.empty((total, 3), np.int32)
        tree = (keys, len(keys), depth, leaf_size)
        table = splits.before_span
        list_splits = kernel("nodes", "list_splits", key_size=keys.itemsize)
        list_splits(_SPAN_BLOCKS, BLOCK, *tree, table, table[depth * SPANS :], listed)
        emit = kernel("nodes", "emit_nodes", key_size=keys.itemsize)
        emit(blocks_for(2 * total), BLOCK, *tree, listed, total, *nodes)

    def link_root(self, neighbours: Array) -> None:
        kernel("neighbours", "link_root")(1, COLUMNS, neighbours)

    def link_level(self, nodes: Nodes, level: range, neighbours: Array) -> None:
        families = len(level) // 8
        kernel("neighbours", "link_level")(
            blocks_for(families, sources.LINK_FAMILIES), sources.LINK_BLOCK,
            level.start, families, nodes.parent, nodes.first_child,
            *_tables(neighbours.data.device_id), neighbours,
        )  # fmt: skip


@cache
def _tables(device: int) -> tuple[Array, Array]:
    return upload(PARENT_TABLE), upload(CHILD_TABLE)
