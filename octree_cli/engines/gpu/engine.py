"""The GPU engine: buffers and launch shapes for the kernels in `cuda/`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from octree_cli.engines.gpu import sources
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.copies import upload
from octree_cli.engines.gpu.forest import GpuForest
from octree_cli.engines.gpu.jobs import GpuJobs
from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.orientation import GpuOrientation
from octree_cli.engines.gpu.search import WARP, GpuSearch
from octree_cli.engines.gpu.sort import Keys
from octree_cli.engines.gpu.sources import BLOCK, SPANS
from octree_cli.engines.gpu.surfaces import GpuSurfaces
from octree_cli.engines.nodes import LEAD, Nodes, Splits
from octree_cli.runtime.arrays import Array, on_its_device
from octree_cli.space.bounds import Bounds
from octree_cli.space.lattice import CellNumbering, Lattice
from octree_cli.space.morton import Cube, key_dtype
from octree_cli.space.rounding import LEAST_SLACK, MOST_CELL_SLACK

_SPAN_BLOCKS = SPANS * WARP // BLOCK
_BOUNDS_FIELDS = 7
_WORTH_A_STREAM = 1 << 21  # points

# A small gather waits here for `count_splits`, after which the card would idle for the host.
_for_an_idle_card = ContextVar[list[Callable[[], None]]]("for_an_idle_card")


class GpuEngine:
    """Works on CuPy's current stream, and waits for it only where the host needs a number."""

    name = "gpu"
    search = GpuSearch()
    jobs = GpuJobs()
    surfaces = GpuSurfaces()
    orientation = GpuOrientation()
    forest = GpuForest()

    def __init__(self) -> None:
        # Fails here if this CuPy cannot compile for the card.
        kernel("neighbours", "link_nodes", key_size=4)

    def hardware(self) -> str:
        name: bytes = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"]
        return name.decode()

    def memory_name(self) -> str:
        return f"card {cupy.cuda.runtime.getDevice()}"

    def view(self, points: Any) -> Array:
        """Any library's GPU array as a CuPy array."""
        return points if isinstance(points, cupy.ndarray) else cupy.from_dlpack(points)

    def working_on(self, points: Array) -> AbstractContextManager[Any]:
        return on_its_device(points)

    def adopt(self, array: Array) -> Array:
        return cupy.asarray(array) if isinstance(array, cupy.ndarray) else upload(array)

    def widened(self, points: Array) -> Array:
        """float32 as float64. CuPy's own cast would flush the smallest numbers to zero."""
        wide = self.empty(points.shape, np.float64)
        widen = kernel("gather", "widen_points")
        widen(blocks_for(points.size), BLOCK, points, points.size, wide)
        return wide

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return cupy.ndarray(shape, dtype)

    def empty_nodes(self, count: int, key_type: DTypeLike) -> Nodes:
        """In one block, since five would keep the card waiting."""
        rows = LEAD + count + -(LEAD + count) % 32
        block = cupy.cuda.alloc(rows * (16 + (key_size := np.dtype(key_type).itemsize)))
        keys = cupy.ndarray(count, key_type, block + (16 * rows + key_size * LEAD))
        starts = range(4 * LEAD, 16 * rows, 4 * rows)
        return Nodes(keys, *[cupy.ndarray(count, np.int32, block + start) for start in starts])

    def reserve(self, size: int) -> None:
        """A GPU does not overcommit: `empty` itself fails."""

    def free_bytes(self) -> int:
        return int(cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes())

    def wait(self) -> None:
        cupy.cuda.Device().synchronize()

    def mark(self) -> Callable[[], None]:
        event = cupy.cuda.get_current_stream().record()
        return lambda: cupy.cuda.get_current_stream().wait_event(event)

    def bounds(self, points: Array) -> Bounds:
        return _BoundsSoon(points).take()

    def sort_by_key(
        self, points: Array, finite: int, cube: Cube, depth: int, hilbert: bool = False
    ) -> tuple[Array, Array]:
        table = card_of(points).hilbert_table if hilbert else NULL
        rule = *cube.origin, cube.size, depth, table, NULL
        unsorted = Keys(points, key_dtype(depth), 3 * depth, "morton_keys", rule, hilbert)
        return unsorted.sorted(finite)

    def sort_in_bounds(
        self, points: Array, depth: int, around: Callable[[Bounds], Cube]
    ) -> tuple[Cube, Array, Array]:
        coming = _BoundsSoon(points)
        rule = 0.0, 0.0, 0.0, 0.0, depth, NULL, coming.on_card
        unsorted = Keys(points, key_dtype(depth), 3 * depth, "morton_keys", rule)
        bounds = coming.take()
        keys, rows = unsorted.sorted(bounds.finite)
        return around(bounds), keys, rows

    def sort_by_cell(
        self, points: Array, finite: int, lattice: Lattice, numbering: CellNumbering
    ) -> tuple[Array, Array]:
        slacks = LEAST_SLACK, MOST_CELL_SLACK
        rule = *lattice, *slacks, *numbering.first, numbering.stride, numbering.layer_bits
        return Keys(points, numbering.key_dtype, numbering.bits, "cell_keys", rule).sorted(finite)

    def count_splits(self, keys: Array, depth: int, leaf_size: int) -> Splits:
        table = self.empty((depth * SPANS + depth,), np.int32)
        count = kernel("nodes", "count_splits", key_size=keys.itemsize)
        count(_SPAN_BLOCKS, BLOCK, keys, len(keys), depth, leaf_size, table)
        per_level = card_of(keys).replies.new()
        scan = kernel("nodes", "scan_splits", key_size=keys.itemsize)
        scan(depth, sources.SCAN_BLOCK, table, per_level.pointer)
        if launches := _for_an_idle_card.get(None):
            per_level.mark_as_sent()
            launches.pop()()
        return Splits(per_level.take(depth, np.int32), table)

    @contextmanager
    def gathering(self, points: Array, rows: Array) -> Iterator[Array]:
        ordered = self.empty((len(rows), 3), points.dtype)
        card, is_large = card_of(points), len(rows) >= _WORTH_A_STREAM

        def launch() -> None:
            gather = kernel("gather", "gather", real_size=points.itemsize)
            blocks = card.striding_blocks(len(rows) // sources.GATHER_ITEMS, 6 if is_large else 8)
            gather(blocks, BLOCK, points, rows, len(rows), ordered)

        if is_large:  # it waits on memory, and the node kernels on arithmetic and on the host
            with card.beside(launch):
                yield ordered
            return
        waiting = _for_an_idle_card.set(launches := [launch])
        try:
            yield ordered
        finally:
            _for_an_idle_card.reset(waiting)
        if launches:
            launch()

    def emit_nodes(
        self, keys: Array, depth: int, leaf_size: int, splits: Splits, nodes: Nodes
    ) -> Array:
        total = sum(splits.per_level)
        listed = self.empty((total, 3), np.int32)
        tree = keys, len(keys), depth, leaf_size, splits.before_span
        list_splits = kernel("nodes", "list_splits", key_size=keys.itemsize)
        list_splits(_SPAN_BLOCKS, BLOCK, *tree, listed)
        emit = kernel("nodes", "emit_nodes", key_size=keys.itemsize)
        grid = 2 * total // (BLOCK * sources.EMIT_SLICES) + depth, sources.EMIT_SLICES
        second_keys = self.empty((total,), keys.dtype)
        emit(grid, BLOCK, *tree, listed, *nodes, second_keys)
        return second_keys

    def link(self, nodes: Nodes, notes: Array, offsets: list[int], neighbours: Array) -> None:
        families, depth = offsets[-1] // 8, len(offsets) - 2
        kernel("neighbours", "link_nodes", key_size=nodes.keys.itemsize)(
            blocks_for(families, sources.LINK_FAMILIES), sources.LINK_BLOCK,
            families, depth, notes, nodes.parent, nodes.first_child,
            *card_of(neighbours).tables, neighbours,
        )  # fmt: skip


class _BoundsSoon:
    """Queues the kernel that finds the bounds. Later kernels can read them `on_card`."""

    def __init__(self, points: Array) -> None:
        card = card_of(points)
        blocks = card.striding_blocks(len(points))
        self.on_card = cupy.cuda.alloc(8 * _BOUNDS_FIELDS * (1 + blocks))
        self._reply = reply = card.replies.new()
        kernel("bounds", "bounds", real_size=points.itemsize)(
            blocks, BLOCK, points, len(points), reply.counter, self.on_card, reply.pointer
        )
        reply.mark_as_sent()

    def take(self) -> Bounds:
        *corners, finite = self._reply.take(_BOUNDS_FIELDS, np.float64)
        return Bounds(corners[:3], corners[3:], int(finite))
