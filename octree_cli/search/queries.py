"""Queries, cut into batches so that the working memory of a search is bounded."""

from collections.abc import Iterator

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch, Index
from octree_cli.engines.transfer import in_precision
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.search.order import in_order
from octree_cli.space.bounds import Bounds

BATCH = 1 << 24
_FEW = 256  # answering this many queries is quicker than sorting them


class OwnQueries:
    """The index's own points."""

    def __init__(self, index: Index, input_rows: int) -> None:
        self.rows, self.dropped = input_rows, input_rows - len(index.rows)
        self._all = Batch(index.points, index.rows, first_place=0)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._all.part, parallel.blocks(len(self._all.rows), BATCH))


class ForeignQueries:
    """Queries that are not the index's own points. Those that are not finite are in no batch."""

    def __init__(self, engine: Engine, index: Index, points: Array, bounds: Bounds) -> None:
        self.rows, self.dropped = len(points), len(points) - bounds.finite
        self._engine, self._points, self._dtype = engine, points, index.points.dtype
        # A radius search goes through the batches twice; a single one need not be sorted twice.
        self._kept = list(self._batch(slice(0, BATCH), bounds)) if len(points) <= BATCH else None

    def __iter__(self) -> Iterator[Batch]:
        if self._kept is not None:
            yield from self._kept
            return
        for block in parallel.blocks(self.rows, BATCH):
            yield from self._batch(block, self._engine.bounds(self._points[block]))

    def _batch(self, block: slice, bounds: Bounds) -> Iterator[Batch]:
        if not bounds.finite:
            return
        points = in_precision(self._points[block], self._dtype)
        if bounds.finite == len(points) <= _FEW:
            rows = namespace(points).arange(len(points), dtype="int32")
        else:
            points, rows = in_order(self._engine, points, bounds)
        yield Batch(points, rows + block.start if block.start else rows)


Queries = OwnQueries | ForeignQueries
