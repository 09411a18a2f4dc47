"""The kinds of search, written once for both engines. Results are in the engine's memory."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.jobs import Shapes
from octree_cli.engines.searching import Batch, Extent, Index, Lists, pieces
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.checks import require_count, require_distance
from octree_cli.runtime.errors import Option, OutOfMemoryError, Phrase
from octree_cli.runtime.limits import MAX_INDEX
from octree_cli.runtime.memory import size_text
from octree_cli.search.index import node_moments
from octree_cli.search.queries import OwnQueries, Queries
from octree_cli.space.rounding import Reach

MOST_TIES = 128  # points beyond the k-th that `Nearest.shapes` looks at

_SHORTER_LISTS = Phrase(
    "a smaller radius, a limit on the neighbours ({}) or only counts ({})",
    Option("max_neighbours"),
    Option("count", True),
)


class Neighbourhoods(NamedTuple):
    """Query i has the neighbours from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: Array
    indices: Array
    distances: Array


class Fitted(NamedTuple):
    """Some queries, and in their order the shapes and the sizes of their neighbourhoods."""

    queries: Batch
    shapes: Shapes
    counts: Array | int


@dataclass(frozen=True)
class Nearest:
    k: int
    exclude_self: bool = False

    def __post_init__(self) -> None:
        require_count("k", self.k)

    def table(self, engine: Engine, index: Index, queries: Queries) -> tuple[Array, Array]:
        """Distances and indices, with a row for each query."""
        lists = self._lists(engine, index, queries.rows, int(self.k))
        if queries.dropped:
            lists.distances.fill(math.inf)
            lists.indices.fill(-1)
        for batch in queries:
            engine.search.nearest(index, batch, math.inf, lists)
        return lists.distances.reshape(-1, self.k), lists.indices.reshape(-1, self.k)

    def in_pieces(
        self, engine: Engine, index: Index, batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, Lists]]:
        """Some queries at a time, with their `lists`."""
        for batch in batches:
            for block in pieces(engine.search, len(batch.rows), self._length(index)):
                piece = batch.part(block)
                yield piece, self.lists(engine, index, piece)

    def lists(self, engine: Engine, index: Index, batch: Batch) -> Lists:
        """The batch's lists, in its order. They are shorter than k if points are few."""
        lists = self._lists(engine, index, len(batch.rows), self._length(index))
        rows = namespace(batch.rows).arange(len(batch.rows), dtype=np.int32)
        engine.search.nearest(index, batch._replace(rows=rows), math.inf, lists)
        return lists

    def mean_distances(self, engine: Engine, index: Index, batch: Batch) -> Array:
        """From each query to its neighbours, in the batch's order."""
        means = engine.empty((len(batch.rows),), np.float64)

        def measure(block: slice) -> None:
            lists = self.lists(engine, index, batch.part(block))
            distances = lists.distances.reshape(-1, lists.longest)
            distances.mean(axis=1, dtype=np.float64, out=means[block])

        engine.search.in_blocks(measure, len(means), self._length(index))
        return means

    def shapes(
        self, engine: Engine, index: Index, queries: Iterable[Batch], in_full: bool
    ) -> Iterator[Fitted]:
        """The choice among equally near points does not depend on the index or the engine.

        For that, a list has one more point. If it is as near as the last, the query is fitted again
        from a longer list, and so comes again in a later piece.
        """
        k, is_own = min(int(self.k), len(index.rows)), isinstance(queries, OwnQueries)
        index = by_place(index)
        batches = queries
        for spare in (1, 16, MOST_TIES):
            others = is_own and spare == 1  # a shorter list is quicker
            search, fitted = Nearest(k - others + spare, others), list[tuple[Batch, Array]]()
            for batch in batches:
                shapes = _no_shapes(engine, batch, in_full)
                is_open = search._fit(engine, index, batch, is_own, k - others, shapes)
                fitted.append((batch, is_open))
                yield Fitted(batch, shapes, k)
            if k + spare >= len(index.rows) or not (batches := _chosen(fitted)):
                return

    def _fit(
        self, engine: Engine, index: Index, batch: Batch, is_own: bool, k: int, shapes: Shapes
    ) -> Array:
        """Fills the shapes of the first `k` neighbours. Returns which lists end in a tie."""
        is_open = engine.empty((len(batch.rows),), np.bool_)

        def fit(block: slice) -> None:
            piece = batch.part(block)
            lists = self.lists(engine, index, piece)
            as_asked = piece._replace(first_place=0) if is_own else piece
            is_open[block] = engine.jobs.fit_to_lists(index, as_asked, lists, k, shapes.part(block))

        engine.search.in_blocks(fit, len(is_open), self._length(index))
        return is_open

    def _length(self, index: Index) -> int:
        return max(min(int(self.k), len(index.rows) - self.exclude_self), 1)

    def _lists(self, engine: Engine, index: Index, rows: int, k: int) -> Lists:
        arrays = allocate_result(engine, rows * k, index.points.dtype, np.int32, "a smaller k")
        return Lists(*arrays, None, k, k, not self.exclude_self)


@dataclass(frozen=True)
class Ball:
    """A radius search is a count, which gives each row its length, and then a search to fill it."""

    radius: float
    most: int | None = None
    exclude_self: bool = False

    def __post_init__(self) -> None:
        require_distance("r", self.radius)
        require_count("max_neighbours", self.most)

    def counts(self, engine: Engine, index: Index, queries: Queries) -> Array:
        return self._counts(engine, index, queries, self._extent(index), for_lists=False)[0]

    def _counts(
        self, engine: Engine, index: Index, queries: Queries, ball: Extent, for_lists: bool
    ) -> tuple[Array, list[Array | None]]:
        """The counts, and each batch's trails."""
        counts, trails = engine.empty((queries.rows,), np.int32), []
        if queries.dropped:
            counts.fill(int(self.exclude_self))
        most = min(int(self.most or MAX_INDEX) + int(self.exclude_self), MAX_INDEX)
        for batch in queries:
            trails.append(engine.search.trails_for(index, batch) if for_lists else None)
            engine.search.count(index, batch, ball, most, counts, trails[-1])
        if self.exclude_self:
            counts -= 1
        return counts, trails

    def lists(self, engine: Engine, index: Index, queries: Queries) -> Neighbourhoods:
        ball = self._extent(index)
        counts, trails = self._counts(engine, index, queries, ball, for_lists=True)
        lists = self._lists(engine, index, counts)
        is_cut = self.most is not None and lists.longest >= self.most
        for batch, own_trails in zip(queries, trails, strict=True) if lists.longest else ():
            if is_cut:
                engine.search.nearest(index, batch, ball.widest_limit(index), lists)
            else:
                engine.search.within(index, batch, ball, lists, own_trails)
        return Neighbourhoods(lists.offsets, lists.indices, lists.distances)

    def shapes(
        self, engine: Engine, index: Index, queries: Iterable[Batch], in_full: bool
    ) -> Iterator[Fitted]:
        """From the moments of the index's nodes, so that no neighbour is listed."""
        moments, ball = node_moments(engine, index), self._extent(index)
        for batch in queries:
            shapes = _no_shapes(engine, batch, in_full)
            counts = engine.jobs.fit_to_balls(index, moments, batch, *ball, shapes)
            yield Fitted(batch, shapes, counts)

    def _lists(self, engine: Engine, index: Index, counts: Array) -> Lists:
        offsets, total, longest = engine.search.offsets(counts)
        arrays = allocate_result(engine, total, index.points.dtype, np.int32, _SHORTER_LISTS)
        return Lists(*arrays, offsets, longest, total // max(len(counts), 1), not self.exclude_self)

    def _extent(self, index: Index) -> Extent:
        """There is no slack where the radius's square underflows, since a GPU would round that."""
        radius, dtype = float(self.radius), index.points.dtype
        underflows = radius * radius < float(np.finfo(dtype).smallest_normal)
        reach = Reach.of(0.0 if underflows else radius, index.rounding)
        return Extent(_limit(radius, dtype), reach)


@lru_cache
def _limit(r: float, dtype: np.dtype[np.floating]) -> float:
    """The least squared distance whose root is over the radius, both rounded to `dtype`."""
    with np.errstate(over="ignore", under="ignore"):
        radius, infinity = dtype.type(r), dtype.type(math.inf)
        limit = np.nextafter(radius * radius, dtype.type(0))
        while limit < infinity and np.sqrt(limit) <= radius:
            limit = np.nextafter(limit, infinity)
    return float(limit)


def by_place(index: Index) -> Index:
    """The index, with which lists hold places in it and not rows of the input."""
    return index._replace(rows=namespace(index.rows).arange(len(index.rows), dtype=np.int32))


def _chosen(masked: list[tuple[Batch, Array]]) -> list[Batch]:
    """One batch of the queries that the masks choose, if there are any."""
    if not masked:
        return []
    xp = namespace(masked[0][1])
    chosen = [(batch, own) for batch, mask in masked if len(own := xp.flatnonzero(mask))]
    columns = zip(*((b.points.take(own, axis=0), b.rows[own]) for b, own in chosen), strict=True)
    return [Batch(*map(xp.concatenate, columns))] if chosen else []


def _no_shapes(engine: Engine, batch: Batch, in_full: bool) -> Shapes:
    rows = len(batch.rows)
    sizes = (rows, 3), (rows,), (rows * in_full, 3), (rows * in_full,)
    return Shapes(*(engine.empty(size, np.float32) for size in sizes))


def allocate_result(
    engine: Engine, entries: int, real: DTypeLike, whole: DTypeLike, advice: str | Phrase
) -> tuple[Array, Array]:
    """The distances and indices of a result, or a refusal that gives its size."""
    size = entries * (np.dtype(real).itemsize + np.dtype(whole).itemsize)
    try:
        engine.reserve(size)
        return engine.empty((entries,), real), engine.empty((entries,), whole)
    except MemoryError:
        pass
    raise OutOfMemoryError(
        f"the result has {entries:,} neighbours and takes {size_text(size)}, but "
        f"{choice.shortage(engine)}",
        Phrase("ask for fewer queries or {}", advice),
    )
