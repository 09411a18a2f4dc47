"""The GPU's side of a search: warps answer 32 queries at once, and then the rest singly."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from octree_cli.engines.gpu import structs
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import NULL, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK, MOST_CANDIDATES, TRAIL_BYTES, WITHIN_BLOCK
from octree_cli.engines.searching import TRIANGLE_TIE, Batch, Extent, Index, Lists, pieces
from octree_cli.runtime.arrays import Array

WARP = 32

_SHORT_ROW = 64
_LONGEST_NEAREST = 200  # for a group, whose lists must fit in registers
_FEW_CANDIDATES = 768  # room for more would leave a processor fewer blocks
_WARPS_PER_PROCESSOR = 32
_WAVES = 8  # of blocks, since queries differ much in cost
_LONG_ROW = 1024  # the hits for a longer one are sorted in global memory, by a large block
_LONG_ROW_BLOCK = 1024
_LONGEST_RUN = 16  # of queries that one warp measures to triangles
_SPILL_BYTES = 256 << 20


class GpuSearch:
    width = WARP
    piece = 1 << 26

    def fit_leaves(self, index: Index) -> None:
        fit = kernel("boxes", "fit_leaves", real_size=index.points.itemsize)
        fit(_blocks_for_families(len(index.tiles)), BLOCK, structs.of_index(index), index.points)

    def fit_nodes(self, index: Index, nodes: range) -> None:
        fit = kernel("boxes", "fit_nodes", real_size=index.points.itemsize)
        fit(
            _blocks_for_families(len(nodes)),
            BLOCK,
            structs.of_index(index),
            nodes.start,
            nodes.stop,
        )

    def in_blocks(self, work: Callable[[slice], None], queries: int, neighbours: int) -> None:
        for block in pieces(self, queries, neighbours):
            work(block)

    def nearest(self, index: Index, batch: Batch, limit: float, lists: Lists) -> None:
        job = *structs.search_inputs(index, batch, limit), structs.of_lists(lists, batch)
        longest = min(lists.longest, _LONGEST_NEAREST)

        def answer(shortest: int, size: int) -> None:
            """The groups whose longest row is `shortest` to `size` long."""
            tasks, name = _no_tasks(batch), "nearest_together"
            together = kernel(name, name, real_size=batch.points.itemsize, items=size)
            together(blocks_for(len(batch.rows), WARP), WARP, *job, shortest, longest, tasks)
            _answer_alone(index, batch, job, lists.longest if size >= longest else size, tasks)

        if not batch.is_dense_in(index) or lists.usual > _LONGEST_NEAREST:
            _answer_alone(index, batch, job, lists.longest, NULL)
        elif lists.offsets is None:
            answer(0, _list_size(longest))
        elif longest <= _SHORT_ROW:
            answer(0, _SHORT_ROW)
        else:  # long rows are mostly few, and would leave the card idle while they finish
            with card_of(batch.rows).beside(lambda: answer(_SHORT_ROW + 1, _LONGEST_NEAREST)):
                answer(0, _SHORT_ROW)

    def within(
        self, index: Index, batch: Batch, ball: Extent, lists: Lists, trails: Array | None
    ) -> None:
        of_index, of_batch, limit = structs.search_inputs(index, batch, ball.limit)
        rows, tasks = structs.of_lists(lists, batch), NULL
        if trails is not None and lists.usual <= _LONG_ROW:
            tasks = _no_tasks(batch)
            room = _FEW_CANDIDATES if lists.usual <= _SHORT_ROW else MOST_CANDIDATES
            kernel("within_together", "within_together", real_size=limit.itemsize)(
                len(trails), WITHIN_BLOCK,
                of_index, index.points, of_batch, limit, structs.doubles(ball.reach), trails, rows,
                room, tasks, shared=8 * room,
            )  # fmt: skip
        job = of_index, of_batch, type(limit)(ball.widest_limit(index)), rows
        _answer_alone(index, batch, job, lists.longest, tasks)

    def trails_for(self, index: Index, batch: Batch) -> Array | None:
        if not batch.is_dense_in(index):
            return None
        return cupy.ndarray((blocks_for(len(batch.rows), WARP), TRAIL_BYTES), np.uint8)

    def count(
        self,
        index: Index,
        batch: Batch,
        ball: Extent,
        most: int,
        counts: Array,
        trails: Array | None,
    ) -> None:
        inputs = structs.search_inputs(index, batch, ball.limit)
        job = *inputs, structs.doubles(ball.reach), most, counts
        real_size, tasks = index.points.itemsize, NULL
        if batch.is_dense_in(index):
            tasks = _no_tasks(batch)
            kernel("count", "count_together", real_size=real_size)(
                blocks_for(len(batch.rows), WARP), WARP,
                *job, tasks, NULL if trails is None else trails,
            )  # fmt: skip
        alone = kernel("count", "count_alone", real_size=real_size)
        alone(_resident_warps(batch), WARP, *job, tasks)

    def offsets(self, counts: Array) -> tuple[Array, int, int]:
        card = card_of(counts)
        blocks, reply = card.striding_blocks(len(counts)), card.replies.new()
        each = BLOCK * blocks_for(len(counts), BLOCK * blocks)
        stretches = counts, len(counts), each, cupy.cuda.alloc(16 * blocks)
        kernel("offsets", "sum_lengths")(blocks, BLOCK, *stretches, reply.counter, reply.pointer)
        reply.mark_as_sent()
        offsets = cupy.ndarray((len(counts) + 1,), np.int64)
        kernel("offsets", "write_offsets")(blocks, BLOCK, *stretches, offsets)
        total, longest = reply.take(2, np.int64)
        return offsets, total, longest

    def to_triangles(self, index: Index, batch: Batch, signed: bool) -> tuple[Array, Array]:
        distances, places = cupy.empty(len(batch.rows)), cupy.empty(len(batch.rows), np.int32)
        run = min(blocks_for(len(distances), _resident_warps(batch)), _LONGEST_RUN)
        kernel("triangles", "to_triangles", real_size=8, items=int(signed))(
            blocks_for(len(distances), run), WARP,
            structs.of_index(index), structs.of_batch(batch), run, TRIANGLE_TIE, index.magnitude,
            distances, places,
        )  # fmt: skip
        return distances, places


def _no_tasks(batch: Batch) -> Any:
    """An empty `Tasks` with room for every query."""
    tasks = cupy.ndarray((1 + len(batch.rows), 2), np.int32)
    tasks.data.memset_async(0, 4)
    return tasks


def _list_size(k: int) -> int:
    """There is a `nearest_together` for each of these sizes."""
    return 1 << (k - 1).bit_length() if k <= 8 else 8 * blocks_for(k, 8)


def _answer_alone(
    index: Index, batch: Batch, job: tuple[Any, ...], longest: int, tasks: Any
) -> None:
    """The `tasks`, or else the whole batch. No row is longer than `longest`."""
    real_size, warps = index.points.itemsize, _resident_warps(batch)
    in_shared = min(longest, _LONG_ROW)
    room = _room(index, in_shared)
    waves = _WAVES if tasks is NULL else 1  # tasks are mostly few, and an idle block takes time too
    kernel("nearest_alone", "nearest_alone", real_size=real_size, items=WARP)(
        min(waves * warps, len(batch.rows)), WARP, *job, 1, in_shared, tasks, NULL, room,
        shared=2 * room * (real_size + 4 + 2),  # two copies of a hit, and its bucket and turn
    )  # fmt: skip
    if longest > _LONG_ROW:
        room = _room(index, longest)
        blocks = min(warps, blocks_for(_SPILL_BYTES, 2 * room * real_size))
        spill = cupy.empty((blocks, 2, room), index.points.dtype)
        kernel("nearest_alone", "nearest_alone", real_size=real_size, items=_LONG_ROW_BLOCK)(
            blocks, _LONG_ROW_BLOCK, *job, _LONG_ROW + 1, longest, tasks, spill, room
        )


def _room(index: Index, longest: int) -> int:
    """The most hits that `nearest_alone` holds for a row."""
    return (3 * min(longest, len(index.rows)) + 1) // 2 + WARP


def _resident_warps(batch: Batch) -> int:
    return min(len(batch.rows), _WARPS_PER_PROCESSOR * card_of(batch.rows).processors)


def _blocks_for_families(nodes: int) -> int:
    """A warp for each node, in whole families."""
    return blocks_for(nodes, WARP) * WARP * WARP // BLOCK
