"""The GPU's side of a search: warps of 32 queries first, then one at a time for those they left."""

import math
from typing import Any

import cupy
import numpy as np

from octree_cli.arrays import Array
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK, LIST_SIZES, SHARED_HITS
from octree_cli.engines.searching import FOREIGN, Batch, Index, Lists

WARP = 32

_SPARSE = 128  # with more points than this for each query, queries share too little of a walk
_WARPS_PER_PROCESSOR = 32
_LONG_ROW = 2048  # a longer one is sorted by a whole block
_LONG_ROW_BLOCK = 1024
_SPILL_BYTES = 256 << 20

# Index, Batch and Lists in `cuda/index.cuh` are some pointers and then two ints.
_STRUCTS = {pointers: np.dtype("u8," * pointers + "i4,i4") for pointers in (2, 3)}
_NULL = np.uint64(0)


class GpuSearch:
    width = WARP

    def fit_leaves(self, index: Index) -> None:
        fit = kernel("boxes", "fit_leaves", real_size=index.points.itemsize)
        fit(_blocks_for_families(len(index.tiles)), BLOCK, _index(index), index.points)

    def fit_nodes(self, index: Index, nodes: range) -> None:
        fit = kernel("boxes", "fit_nodes", real_size=index.points.itemsize)
        fit(_blocks_for_families(len(nodes)), BLOCK, _index(index), nodes.start, nodes.stop)

    def nearest(self, index: Index, batch: Batch, limit: float, lists: Lists) -> None:
        real, queries = index.points.dtype, len(batch.rows)
        lead = lists.with_self and batch.first_place != FOREIGN
        inputs = _index(index), _batch(batch)
        result = _struct(lists[:3], lists.longest, lead)

        tasks = _NULL
        if _is_dense(index, batch) and lists.usual <= LIST_SIZES[-1]:
            # Rows of a radius search vary; most are under twice the mean.
            length = min(lists.longest, 2 * lists.usual, LIST_SIZES[-1])
            size = next(size for size in LIST_SIZES if size >= length)
            tasks = _no_tasks(queries)
            kernel("nearest_together", "nearest_together", real_size=real.itemsize, items=size)(
                blocks_for(queries, WARP), WARP,
                *inputs, _radius(limit), result, tasks,
            )  # fmt: skip

        alone = kernel("nearest_alone", "nearest_alone", real_size=real.itemsize)
        for shortest, longest, threads in (
            (1, min(lists.longest, _LONG_ROW), WARP),
            (_LONG_ROW + 1, lists.longest, _LONG_ROW_BLOCK),
        ):
            if shortest > longest:
                continue
            room = 2 * min(longest, len(index.rows)) + WARP
            fitting = max(1, _SPILL_BYTES // (room * (real.itemsize + 4)))
            blocks = min(_resident_warps(batch) * WARP // threads or 1, fitting)
            spill: list[Any] = [_NULL, _NULL]
            if room > SHARED_HITS:
                spill = [cupy.empty(blocks * room, dtype) for dtype in (real, np.int32)]
            alone(
                blocks, threads,
                *inputs, real.type(limit), result, tasks, shortest, longest, *spill, np.int64(room),
            )  # fmt: skip

    def count(self, index: Index, batch: Batch, limit: float, most: int, counts: Array) -> None:
        real, queries = index.points.dtype, len(batch.rows)
        inputs, tasks = (_index(index), _batch(batch)), _NULL
        if _is_dense(index, batch):
            tasks = _no_tasks(queries)
            kernel("count", "count_together", real_size=real.itemsize)(
                blocks_for(queries, WARP), WARP,
                *inputs, _radius(limit), most, counts, tasks,
            )  # fmt: skip
        alone = kernel("count", "count_alone", real_size=real.itemsize)
        alone(_resident_warps(batch), WARP, *inputs, real.type(limit), most, counts, tasks)


def _struct(arrays: tuple[Array | None, ...], *numbers: int) -> Any:
    pointers = [0 if array is None else array.data.ptr for array in arrays]
    return np.array((*pointers, *numbers), _STRUCTS[len(pointers)])


def _index(index: Index) -> Any:
    return _struct((index.tiles, index.boxes, index.rows), len(index.rows), index.first_leaf)


def _batch(batch: Batch) -> Any:
    return _struct(batch[:2], len(batch.rows), batch.first_place)


def _no_tasks(queries: int) -> Any:
    """An empty `Tasks` with room for every query."""
    tasks = cupy.ndarray((1 + queries, 2), np.int32)
    tasks.data.memset_async(0, 4)
    return tasks


def _radius(limit: float) -> np.float32:
    """Roughly: the kernels add a margin, and give up on radii far below this cap."""
    return np.float32(min(math.sqrt(limit), 1e30))


def _is_dense(index: Index, batch: Batch) -> bool:
    return batch.first_place != FOREIGN or len(batch.rows) * _SPARSE >= len(index.rows)


def _resident_warps(batch: Batch) -> int:
    return min(len(batch.rows), _WARPS_PER_PROCESSOR * card_of(batch.rows).processors)


def _blocks_for_families(nodes: int) -> int:
    """A warp for each node, in whole families."""
    return blocks_for(nodes, WARP) * WARP * WARP // BLOCK
