"""The CPU engine: cuts each step into parts and runs the numba kernels on the thread pool."""

import platform
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.engines.base import bounds_then_sort
from octree_cli.engines.cpu import nodes as node_kernels
from octree_cli.engines.cpu import points as point_kernels
from octree_cli.engines.cpu.neighbours import link_families
from octree_cli.engines.cpu.sort import sort
from octree_cli.engines.forest import ForestKernels
from octree_cli.engines.jobs import JobKernels
from octree_cli.engines.nodes import LEAD, Nodes, Splits
from octree_cli.engines.orienting import OrientationKernels
from octree_cli.engines.searching import SearchKernels
from octree_cli.engines.surfaces import SurfaceKernels
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import memory, parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import read_only
from octree_cli.space.adjacency import ROOT_ROW
from octree_cli.space.bounds import Bounds, host_bounds
from octree_cli.space.hilbert import table as hilbert_table
from octree_cli.space.lattice import CellNumbering, Lattice
from octree_cli.space.morton import Cube, key_dtype

_SMALLEST_PART_IN_FAMILIES = 1 << 11


def _signed(keys: Array) -> Array:
    return keys.view(f"i{keys.itemsize}")


def _flat(points: Array) -> Array:
    return read_only(points.reshape(-1))


class CpuEngine:
    name = "cpu"

    @cached_property
    def search(self) -> SearchKernels:
        from octree_cli.engines.cpu.search import CpuSearch

        return CpuSearch()

    @cached_property
    def jobs(self) -> JobKernels:
        from octree_cli.engines.cpu.jobs import CpuJobs

        return CpuJobs()

    @cached_property
    def surfaces(self) -> SurfaceKernels:
        from octree_cli.engines.cpu.surfaces import CpuSurfaces

        return CpuSurfaces()

    @cached_property
    def orientation(self) -> OrientationKernels:
        from octree_cli.engines.cpu.orientation import CpuOrientation

        return CpuOrientation()

    @cached_property
    def forest(self) -> ForestKernels:
        from octree_cli.engines.cpu.forest import CpuForest

        return CpuForest(self)

    def hardware(self) -> str:
        info = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
        return f"{model[1] if model else platform.machine()}, {parallel.THREADS} threads"

    def memory_name(self) -> str:
        return "host"

    def working_on(self, points: Array) -> AbstractContextManager[Any]:
        return nullcontext()

    def adopt(self, array: Array) -> Array:
        return to_host(array)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)

    def empty_nodes(self, count: int, key_type: DTypeLike) -> Nodes:
        return Nodes(*(np.empty(LEAD + count, kind)[LEAD:] for kind in (key_type, *[np.int32] * 4)))

    def reserve(self, size: int) -> None:
        if memory.room_if_short_of(size) is not None:
            raise MemoryError

    def free_bytes(self) -> int:
        return memory.available()

    def wait(self) -> None:
        """Every method returns with its work done."""

    def mark(self) -> Callable[[], None]:
        return self.wait

    def bounds(self, points: Array) -> Bounds:
        return host_bounds(points)

    def sort_by_key(
        self, points: Array, finite: int, cube: Cube, depth: int, hilbert: bool = False
    ) -> tuple[Array, Array]:
        def make_keys(flat: Array, keys: Array) -> None:
            point_kernels.morton_keys(flat, *cube, depth, keys)
            if hilbert:
                point_kernels.to_hilbert(keys, hilbert_table())

        return self._sort(points, finite, key_dtype(depth), 3 * depth, make_keys)

    sort_in_bounds = bounds_then_sort

    def sort_by_cell(
        self, points: Array, finite: int, lattice: Lattice, numbering: CellNumbering
    ) -> tuple[Array, Array]:
        make_keys = partial(point_kernels.cell_keys, lattice, numbering)
        return self._sort(points, finite, numbering.key_dtype, numbering.bits, make_keys)

    def _sort(
        self,
        points: Array,
        finite: int,
        dtype: DTypeLike,
        bits: int,
        make_keys: Callable[[Array, Array], None],
    ) -> tuple[Array, Array]:
        keys = _signed(np.empty(len(points), dtype))
        self.reserve(2 * len(keys) * (keys.itemsize + 4))
        parts = parallel.parts(len(points))
        parallel.each(lambda part: make_keys(_flat(points[part]), keys[part]), parts)
        ordered, rows = sort(keys, bits, finite)
        return ordered.view(dtype), rows

    def count_splits(self, keys: Array, depth: int, leaf_size: int) -> Splits:
        start = np.zeros((len(parallel.parts(len(keys))), depth), np.int64)
        counts = _walk(keys, depth, leaf_size, start, np.empty((0, 3), np.int32))
        return Splits(counts.sum(axis=0).tolist(), counts.cumsum(axis=0) - counts)

    def gathering(self, points: Array, rows: Array) -> AbstractContextManager[Array]:
        self.reserve(len(rows) * 3 * points.itemsize)
        ordered = np.empty((len(rows), 3), points.dtype)
        parallel.each(
            lambda part: point_kernels.gather(_flat(points), rows[part], ordered[part].reshape(-1)),
            parallel.parts(len(rows)),
        )
        return nullcontext(ordered)

    def emit_nodes(
        self, keys: Array, depth: int, leaf_size: int, splits: Splits, nodes: Nodes
    ) -> None:
        *first_of_level, total = np.cumsum([0, *splits.per_level]).tolist()
        listed = np.empty((total, 3), np.int32)
        _walk(keys, depth, leaf_size, splits.before_span + first_of_level, listed)

        root = Nodes(0, 0, len(keys), parent=-1, first_child=1 if total else -1)
        for array, value in zip(nodes, root, strict=True):
            array[0] = value
        nodes.parent[1:9] = 0
        arrays = (_signed(nodes.keys), *nodes[1:])
        parallel.each(
            lambda part: node_kernels.emit_children(
                _signed(keys), depth, leaf_size, listed, part.start, part.stop, arrays
            ),
            parallel.parts(total, _SMALLEST_PART_IN_FAMILIES),
        )

    def link(self, nodes: Nodes, notes: None, offsets: list[int], neighbours: Array) -> None:
        def link(first: int, families: slice) -> None:
            start, stop = first + 8 * families.start, first + 8 * families.stop
            link_families(start, stop, nodes.parent, nodes.first_child, neighbours.reshape(-1))

        neighbours[0] = ROOT_ROW
        for first, end in pairwise(offsets[1:]):  # each level needs the rows of the one above
            if families := (end - first) // 8:
                parts = parallel.parts(families, _SMALLEST_PART_IN_FAMILIES)
                parallel.each(partial(link, first), parts)


def _walk(keys: Array, depth: int, leaf_size: int, start: Array, listed: Array) -> Array:
    """Each span's count of splits for each level, counting on from `start`."""
    keys, spans = _signed(keys), parallel.parts(len(keys))

    def walk(index: int) -> Array:
        # Padded, so that no two threads' counters share a cache line.
        counts = np.zeros(depth + 16, np.int64)
        counts[:depth] = start[index]
        span = spans[index]
        node_kernels.walk_span(keys, span.start, span.stop, depth, leaf_size, counts, listed)
        return counts[:depth]

    return np.array(parallel.each(walk, range(len(spans))))
