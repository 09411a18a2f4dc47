"""Searches of a sharded tree: each shard is searched for the queries that it can matter to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli import engines, morton, parallel
from octree_cli.arrays import Array, to_host
from octree_cli.bounds import finite_bounds
from octree_cli.errors import DataError
from octree_cli.indexing import joined_ranges
from octree_cli.search.kinds import Ball, Nearest, Neighbourhoods, allocate_result, offsets_of
from octree_cli.search.order import CROWD, in_order
from octree_cli.search.searcher import Cloud, Searcher, precision
from octree_cli.sharded.array import groups
from octree_cli.sharded.tree import ShardedTree

_GROUP = 256  # queries that are tested against a shard as one box


class _Queries:
    """The finite queries, in an order that keeps groups of them close together."""

    def __init__(self, tree: ShardedTree, queries: Array | None) -> None:
        if queries is None:
            tree.require_one_piece()
        engine, given = engines.cpu_engine(), to_host(queries)
        bounds = finite_bounds(engine, given)
        self.count = len(given)
        self.dtype = np.promote_types(
            precision(given, bounds), precision(tree.points, tree.cube_bounds)
        )
        self.points, self.rows = given[:0], np.zeros(0, np.int32)
        if bounds.finite:
            self.points, self.rows = in_order(engine, given, bounds)
        self.points, self.boxes = (
            self.points.astype(self.dtype),
            tree.shard_boxes.astype(self.dtype),
        )
        self._starts = np.arange(0, len(self.rows), _GROUP)
        self._lows = np.minimum.reduceat(self.points, self._starts)
        self._highs = np.maximum.reduceat(self.points, self._starts)

    def near_shards(self, reach: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Shards, nearest first, with the queries whose `reach` they are in. That may shrink."""
        if not len(self.rows):
            return
        whole = _gaps(self._lows.min(axis=0), self._highs.max(axis=0), self.boxes)
        group_reach, sizes = (
            np.maximum.reduceat(reach, self._starts),
            np.diff([*self._starts, len(reach)]),
        )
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
        def test(block: slice) -> NDArray[Any]:
            some = places[block]
            points = self.points.take(some, axis=0)
            return np.asarray(some[_gaps(points, points, self.boxes[shard]) <= reach[some]])

        return np.concatenate([places[:0], *parallel.each(test, parallel.blocks(len(places)))])


def _gaps(lows: NDArray[Any], highs: NDArray[Any], boxes: NDArray[Any]) -> NDArray[Any]:
    """From boxes to the nearer of a shard's two. Rounded as a distance is, so never above one."""
    squares = []
    for side in range(2):
        low, high = boxes[..., side, 0, :], boxes[..., side, 1, :]
        dx, dy, dz = (
            np.maximum(low[..., i] - highs[..., i], lows[..., i] - high[..., i]).clip(0)
            for i in range(3)
        )
        squares.append(dx * dx + dy * dy + dz * dz)
    return np.asarray(np.sqrt(np.minimum(*squares)))


class ShardSearcher:
    """As `Searcher`, but its results are on the host, and it keeps only the last shard's index."""

    def __init__(self, tree: ShardedTree) -> None:
        self._tree = tree
        self._last: tuple[int, Searcher] | None = None

    def nearest(self, kind: Nearest, queries: Array | None, device: str) -> tuple[Array, Array]:
        tree, asked = self._tree, _Queries(self._tree, queries)
        distances, indices = (
            a.reshape(-1, kind.k) for a in self._result(asked, asked.count * kind.k)
        )
        distances.fill(np.inf)
        indices.fill(-1)
        # A query reaches for what is nearer than its k-th, first in the shard that it lies in.
        reach = np.full(len(asked.rows), np.inf, asked.dtype)

        def merge(shard: int, places: NDArray[Any], is_first: bool) -> None:
            rows = asked.rows[places]
            found, local = map(to_host, self._of(shard).nearest(kind, asked.points[places], device))
            named = self._rows(shard, local)
            if not is_first:
                found, named = (
                    np.hstack([distances[rows], found]),
                    np.hstack([indices[rows], named]),
                )
                best = found.argsort(axis=1, kind="stable")[:, : kind.k]
                found, named = (np.take_along_axis(a, best, axis=1) for a in (found, named))
            distances[rows], indices[rows] = found, named
            reach[places] = np.nextafter(found[:, -1], -np.inf)

        keys = morton.encode(tree.cube.cells(asked.points, tree.depth)).astype(np.uint64)
        homes = tree.layout.shard_keys.searchsorted(keys, side="right") - 1
        for shard, places in groups(homes):
            merge(shard, places, is_first=True)
        for shard, places in asked.near_shards(reach):
            if len(places := asked.within(places[homes[places] != shard], shard, reach)):
                merge(shard, places, is_first=False)
        return distances, indices

    def counts(self, kind: Ball, queries: Array | None, device: str) -> Array:
        asked = _Queries(self._tree, queries)
        counts = np.zeros(asked.count, self._tree.point_count.dtype)
        for shard, places in self._in_radius(asked, kind):
            found = self._of(shard).counts(kind, asked.points[places], device)
            counts[asked.rows[places]] += to_host(found)
        return counts.clip(0, kind.most)

    def lists(self, kind: Ball, queries: Array | None, device: str) -> Neighbourhoods:
        asked, parts = _Queries(self._tree, queries), []
        counts, shards = np.zeros((2, asked.count), np.int64)
        for shard, places in self._in_radius(asked, kind):
            found = self._of(shard).lists(kind, asked.points[places], device)
            offsets, local, distances = map(to_host, found)
            has_some = np.flatnonzero(np.diff(offsets))
            rows, sizes = asked.rows[places[has_some]], np.diff(offsets)[has_some]
            parts.append((rows, counts[rows], sizes, distances, self._rows(shard, local)))
            counts[rows] += sizes
            shards[rows] += 1

        offsets = offsets_of(counts)
        distances, indices = self._result(asked, int(offsets[-1]))
        while parts:
            rows, before, sizes, *entries = parts.pop()
            places, _ = joined_ranges(offsets[rows] + before, sizes)
            distances[places], indices[places] = entries
        places, query = joined_ranges(offsets[:-1][shards > 1], counts[shards > 1])
        merged = places[np.lexsort((distances[places], query))]
        distances[places], indices[places] = distances[merged], indices[merged]
        if kind.most is None or counts.max(initial=0) <= kind.most:
            return Neighbourhoods(offsets, indices, distances)
        counts = counts.clip(0, kind.most)
        kept, _ = joined_ranges(offsets[:-1][counts > 0], counts[counts > 0])
        return Neighbourhoods(offsets_of(counts), indices[kept], distances[kept])

    def _in_radius(self, asked: _Queries, kind: Ball) -> Iterator[tuple[int, NDArray[Any]]]:
        with np.errstate(over="ignore"):
            reach = np.full(len(asked.rows), asked.dtype.type(kind.radius))
        for shard, places in asked.near_shards(reach):
            if len(places := asked.within(places, shard, reach)):
                yield shard, places

    def _result(self, asked: _Queries, entries: int) -> tuple[Array, Array]:
        dtypes = asked.dtype, self._tree.point_index.dtype
        return allocate_result(engines.cpu_engine(), entries, *dtypes, "fewer neighbours of each")

    def _rows(self, shard: int, places: NDArray[Any]) -> NDArray[Any]:
        rows = self._tree.shard_array("point_index", shard).take(places)
        rows[places < 0] = -1
        return rows

    def _of(self, shard: int) -> Searcher:
        last, tree = self._last, self._tree
        if last is None or last[0] != shard:
            points = tree.shard_array("points", shard)
            bounds = finite_bounds(engines.cpu_engine(), points)
            if bounds.finite < len(points):
                raise DataError(f"damaged: a point of shard {shard} is not finite")
            is_in_order = max(tree.leaf_size, tree.level_stats[-1, 2]) <= CROWD
            places = np.arange(len(points), dtype=np.int32)
            cloud = Cloud(points, places, ordered_within=bounds if is_in_order else None)
            last = self._last = shard, Searcher(cloud)
        return last[1]
