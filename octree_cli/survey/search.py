"""Searches of a sharded tree: each shard is searched for the queries that it can matter to."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.metric import Metric
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import joined_ranges, offsets_of
from octree_cli.search.kinds import Ball, Nearest, Neighbourhoods, allocate_result
from octree_cli.search.order import CROWD
from octree_cli.search.searcher import Searcher, Targets
from octree_cli.space import morton
from octree_cli.space.bounds import host_bounds
from octree_cli.space.rounding import Reach, rounding_of
from octree_cli.survey.array import groups
from octree_cli.survey.queries import ShardQueries
from octree_cli.survey.tree import ShardedTree


class ShardSearcher:
    """As `Searcher`, but its results are on the host, and it keeps only the last shard's index."""

    def __init__(self, tree: ShardedTree, metric: Metric | None) -> None:
        self._tree, self.metric = tree, metric
        self._last: tuple[int, Searcher] | None = None

    def nearest(self, kind: Nearest, queries: Array | None, device: str) -> tuple[Array, Array]:
        tree, ordered = self._tree, self._ordered(queries)
        distances, indices = self._result(ordered, ordered.count * kind.k)
        distances, indices = distances.reshape(-1, kind.k), indices.reshape(-1, kind.k)
        distances.fill(np.inf)
        indices.fill(-1)
        # A query reaches for what is nearer than its k-th, first in the shard that it lies in.
        reach = np.full(len(ordered.rows), np.inf, ordered.dtype)

        def merge(shard: int, places: NDArray[Any], is_first: bool) -> None:
            rows = ordered.rows[places]
            found, local = map(
                to_host, self._searcher_of(shard).nearest(kind, ordered.stored[places], device)
            )
            named = self._rows(shard, local)
            if not is_first:
                found = np.hstack([distances[rows], found])
                named = np.hstack([indices[rows], named])
                best = found.argsort(axis=1, kind="stable")[:, : kind.k]
                found, named = (np.take_along_axis(a, best, axis=1) for a in (found, named))
            distances[rows], indices[rows] = found, named
            reach[places] = np.nextafter(found[:, -1], -np.inf)

        keys = morton.encode(tree.cube.cells(ordered.stored, tree.depth)).astype(np.uint64)
        homes = tree.layout.shard_keys.searchsorted(keys, side="right") - 1
        for shard, places in groups(homes):
            merge(shard, places, is_first=True)
        for shard, places in ordered.near_shards(reach):
            if len(places := ordered.within(places[homes[places] != shard], shard, reach)):
                merge(shard, places, is_first=False)
        return distances, indices

    def counts(self, kind: Ball, queries: Array | None, device: str) -> Array:
        ordered = self._ordered(queries)
        counts = np.zeros(ordered.count, self._tree.point_count.dtype)
        for shard, places in self._in_radius(ordered, kind):
            found = self._searcher_of(shard).counts(kind, ordered.stored[places], device)
            counts[ordered.rows[places]] += to_host(found)
        return counts.clip(0, kind.most)

    def lists(self, kind: Ball, queries: Array | None, device: str) -> Neighbourhoods:
        ordered, parts = self._ordered(queries), []
        counts, shards = np.zeros((2, ordered.count), np.int64)
        for shard, places in self._in_radius(ordered, kind):
            found = self._searcher_of(shard).lists(kind, ordered.stored[places], device)
            offsets, local, distances = map(to_host, found)
            has_some = np.flatnonzero(np.diff(offsets))
            rows, sizes = ordered.rows[places[has_some]], np.diff(offsets)[has_some]
            parts.append((rows, counts[rows], sizes, distances, self._rows(shard, local)))
            counts[rows] += sizes
            shards[rows] += 1

        offsets = offsets_of(counts)
        distances, indices = self._result(ordered, int(offsets[-1]))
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

    def _ordered(self, queries: Array | None) -> ShardQueries:
        return ShardQueries(self._tree, self._boxes, queries, self.metric)

    @cached_property
    def _boxes(self) -> NDArray[Any]:
        """The shards' boxes, in the coordinates that are searched."""
        stored = self._tree.shard_boxes
        if self.metric is None:
            return np.asarray(stored)
        boxes = stored.reshape(-1, 2, 3).astype(self._tree.points.dtype)
        return np.array([self.metric.box_around(*box) for box in boxes]).reshape(stored.shape)

    def _in_radius(self, ordered: ShardQueries, kind: Ball) -> Iterator[tuple[int, NDArray[Any]]]:
        # Twice the slack leaves room for the rounding of the radius to the search's precision.
        rounding = 2 * rounding_of(self._tree.points.dtype, ordered.stored.dtype)
        reach = Reach.of(float(kind.radius), rounding).around(ordered.points)
        for shard, places in ordered.near_shards(reach):
            if len(places := ordered.within(places, shard, reach)):
                yield shard, places

    def _result(self, ordered: ShardQueries, entries: int) -> tuple[Array, Array]:
        dtypes = ordered.dtype, self._tree.point_index.dtype
        return allocate_result(choice.cpu_engine(), entries, *dtypes, "fewer neighbours of each")

    def _rows(self, shard: int, places: NDArray[Any]) -> NDArray[Any]:
        """The input rows of a shard's points, with -1 kept for a missing neighbour."""
        rows = self._tree.shard_array("point_index", shard).take(places)
        rows[places < 0] = -1
        return rows

    def _searcher_of(self, shard: int) -> Searcher:
        last, tree = self._last, self._tree
        if last is None or last[0] != shard:
            points = tree.shard_array("points", shard)
            bounds = host_bounds(points)
            if bounds.finite < len(points):
                raise DataError(f"damaged: a point of shard {shard} is not finite")
            is_in_order = max(tree.leaf_size, tree.level_stats[-1, 2]) <= CROWD
            places = np.arange(len(points), dtype=np.int32)
            cloud = Targets(points, places, ordered_within=bounds if is_in_order else None)
            last = self._last = shard, Searcher(cloud, self.metric)
        return last[1]
