"""Which shards a query can have neighbours in."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.metric import Metric
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.indexing import joined_ranges, offsets_of
from octree_cli.search.order import in_order
from octree_cli.search.searcher import precision
from octree_cli.space.bounds import host_bounds
from octree_cli.survey.tree import ShardedTree

_GROUP = 256  # queries that are tested against a shard as one box


class ShardQueries:
    """The finite queries, in an order that keeps groups of them close together."""

    def __init__(
        self, tree: ShardedTree, boxes: NDArray[Any], queries: Array | None, metric: Metric | None
    ) -> None:
        if queries is None:
            tree.require_unsharded()
        engine, stored = choice.cpu_engine(), to_host(queries)
        given = metric.cartesian(stored) if metric else stored
        bounds = host_bounds(given)
        self.count = len(given)
        self.dtype = np.promote_types(
            precision(given, bounds), precision(tree.points, tree.cube_bounds)
        )
        points, self.rows = given[:0], np.zeros(0, np.int32)
        if bounds.finite:
            points, self.rows = in_order(engine, given, bounds)
        if self.dtype == np.float64 and np.float64 not in (points.dtype, tree.points.dtype):
            points = points.astype(self.dtype)  # so that every shard is searched in float64
        self.stored = stored[self.rows] if metric else points  # what a shard's searcher takes
        self.points, self.boxes = points.astype(self.dtype, copy=False), boxes.astype(self.dtype)
        self._starts = np.arange(0, len(self.rows), _GROUP)
        self._lows = np.minimum.reduceat(self.points, self._starts)
        self._highs = np.maximum.reduceat(self.points, self._starts)

    def near_shards(self, reach: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Shards, nearest first, each with the queries that may reach it.

        The caller may lower `reach` between shards.
        """
        if not len(self.rows):
            return
        whole = _gaps(self._lows.min(axis=0), self._highs.max(axis=0), self.boxes)
        group_reach = np.maximum.reduceat(reach, self._starts)
        sizes = np.diff([*self._starts, len(reach)])
        for shard in whole.argsort(kind="stable").tolist():
            if whole[shard] > group_reach.max():
                return
            boxes = self.boxes[shard]
            near = np.flatnonzero(_gaps(self._lows, self._highs, boxes) <= group_reach)
            places, _ = joined_ranges(self._starts[near], sizes[near])
            yield shard, places
            if len(near):
                group_reach[near] = np.maximum.reduceat(reach[places], offsets_of(sizes[near])[:-1])

    def within(self, places: NDArray[Any], shard: int, reach: NDArray[Any]) -> NDArray[Any]:
        """Those of the queries at `places` whose reach touches the shard."""

        def test(block: slice) -> NDArray[Any]:
            some = places[block]
            points = self.points.take(some, axis=0)
            return np.asarray(some[_gaps(points, points, self.boxes[shard]) <= reach[some]])

        return np.concatenate([places[:0], *parallel.each(test, parallel.blocks(len(places)))])


def _gaps(lows: NDArray[Any], highs: NDArray[Any], boxes: NDArray[Any]) -> NDArray[Any]:
    """The distance from each box to the nearer of a shard's two boxes.

    It is rounded as distances between points are, so it never exceeds one of those.
    """
    squares = []
    for side in range(2):
        low, high = boxes[..., side, 0, :], boxes[..., side, 1, :]
        dx, dy, dz = (
            np.maximum(low[..., i] - highs[..., i], lows[..., i] - high[..., i]).clip(0)
            for i in range(3)
        )
        squares.append(dx * dx + dy * dy + dz * dz)
    return np.asarray(np.sqrt(np.minimum(*squares)))
