"""The CPU's side of a search: cuts a batch into blocks, and picks the kernel for each query."""

from collections.abc import Callable

import numpy as np

from octree_cli.engines.cpu import boxes
from octree_cli.engines.cpu.count import count_neighbours
from octree_cli.engines.cpu.nearest_alone import nearest_alone, room_for
from octree_cli.engines.cpu.nearest_together import LONGEST, nearest_together
from octree_cli.engines.cpu.triangles import to_triangles
from octree_cli.engines.cpu.vectors import WIDTH
from octree_cli.engines.searching import Batch, Extent, Index, Lists
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.indexing import offsets_of
from octree_cli.runtime.jit import read_only

# Groups of queries differ much in cost, so each thread gets several blocks.
_BLOCKS_PER_THREAD = 8
_BLOCK_NEIGHBOURS = range(1 << 15, 1 << 20)  # worth a thread, yet done soon after Ctrl-C

_SMALLEST_PART_IN_NODES = 1 << 10


class CpuSearch:
    width = WIDTH
    piece = 1 << 22

    def fit_leaves(self, index: Index) -> None:
        points, leaf_boxes = read_only(index.points), index.boxes[index.first_leaf // WIDTH :]
        _empty_boxes(leaf_boxes[-1])
        parallel.each(
            lambda part: boxes.fit_leaves(points, part.start, part.stop, index.tiles, leaf_boxes),
            parallel.parts(len(index.tiles), parallel.SMALLEST_PART // WIDTH),
        )

    def fit_nodes(self, index: Index, nodes: range) -> None:
        def fit(part: slice) -> None:
            own = nodes[part]
            children = index.boxes[own.start : own.stop]
            family, lane = np.divmod(np.arange(own.start - 1, own.stop - 1), WIDTH)
            index.boxes[family, :3, lane] = children[:, :3].min(axis=2)
            index.boxes[family, 3:, lane] = children[:, 3:].max(axis=2)

        _empty_boxes(index.boxes[(nodes.stop - 2) // WIDTH])
        parallel.each(fit, parallel.parts(len(nodes), _SMALLEST_PART_IN_NODES))

    def in_blocks(self, work: Callable[[slice], None], queries: int, neighbours: int) -> None:
        parallel.each_with_progress(work, query_blocks(queries, neighbours))

    def nearest(self, index: Index, batch: Batch, limit: float, lists: Lists) -> None:
        index, real = for_numba(index), index.tiles.dtype.type
        together = batch.is_dense_in(index) and lists.usual <= LONGEST + 1
        room = room_for(min(lists.longest, len(index.rows)))
        if lists.offsets is None:
            lists = lists._replace(offsets=np.empty(0, np.int64))

        def answer(block: Batch) -> None:
            left = np.arange(len(block.rows))
            if together:
                left = left[: nearest_together(index, block, real(limit), lists, left)]
            if len(left):
                buffers = np.empty(room, real), np.empty(room, np.int32)
                nearest_alone(index, block, real(limit), lists, left, buffers)

        parallel.each_with_progress(answer, _blocks(batch, lists.usual))

    def within(
        self, index: Index, batch: Batch, ball: Extent, lists: Lists, trails: Array | None
    ) -> None:
        self.nearest(index, batch, ball.widest_limit(index), lists)

    def trails_for(self, index: Index, batch: Batch) -> None:
        return None

    def count(
        self,
        index: Index,
        batch: Batch,
        ball: Extent,
        most: int,
        counts: Array,
        trails: Array | None,
    ) -> None:
        index, limit = for_numba(index), index.tiles.dtype.type(ball.limit)
        parallel.each_with_progress(
            lambda block: count_neighbours(index, block, limit, ball.reach, most, counts),
            _blocks(batch, 1),
        )

    def offsets(self, counts: Array) -> tuple[Array, int, int]:
        offsets = offsets_of(counts)
        return offsets, int(offsets[-1]), int(counts.max(initial=0))

    def to_triangles(self, index: Index, batch: Batch, signed: bool) -> tuple[Array, Array]:
        index, queries = for_numba(index), read_only(batch.points)
        distances, places = np.empty(len(queries)), np.empty(len(queries), np.int32)

        def measure(own: slice) -> None:
            voters = np.empty(len(index.rows), np.int32)
            to_triangles(index, queries[own], signed, distances[own], places[own], voters)

        parallel.each_with_progress(measure, query_blocks(len(queries), 256))
        return distances, places


def _empty_boxes(family: Array) -> None:
    family[:3], family[3:] = np.inf, -np.inf


def for_numba[Indexed: (Index, Batch)](indexed: Indexed) -> Indexed:
    return indexed._replace(points=read_only(indexed.points), rows=read_only(indexed.rows))


def query_blocks(queries: int, neighbours: int) -> list[slice]:
    """Blocks of whole groups of queries, sized for queries with about this many `neighbours`."""
    each = neighbours + 16  # the walk itself costs about as much as a short list
    threads = parallel.threads()
    share = each * queries // (_BLOCKS_PER_THREAD * threads if threads > 1 else 1)
    work = min(max(share, _BLOCK_NEIGHBOURS.start), _BLOCK_NEIGHBOURS.stop)
    return parallel.blocks(queries, WIDTH * (work // (each * WIDTH) + 1))


def _blocks(batch: Batch, neighbours: int) -> list[Batch]:
    return list(map(for_numba(batch).part, query_blocks(len(batch.rows), neighbours)))
