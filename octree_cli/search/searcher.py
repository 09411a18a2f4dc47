"""The steps of a search, for both engines."""

import math
import operator
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from octree_cli import engines
from octree_cli.arrays import Array, in_precision, namespace
from octree_cli.bounds import Bounds, cloud_bounds, finite_bounds
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index, Lists
from octree_cli.errors import DataError, OutOfMemoryError
from octree_cli.limits import MAX_INDEX, require_indexable
from octree_cli.memory import size_text
from octree_cli.search.index import make_index
from octree_cli.search.order import in_order
from octree_cli.search.queries import ForeignQueries, OwnQueries, Queries

Result = TypeVar("Result")

# Coordinates up to these leave every squared distance finite.
_LARGEST = {np.float32: 1e18, np.float64: 1e153}


class Cloud(NamedTuple):
    """The points to search."""

    points: Array
    rows: Array | None = None  # each one's row in the input, if that is not its position
    input_rows: int | None = None
    ordered_within: Bounds | None = None  # if they are finite, and already in a good order


class Neighbourhoods(NamedTuple):
    """Query i has the neighbours from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: Array
    indices: Array
    distances: Array


class Searcher:
    """Keeps an index for each engine and precision. Results are in the engine's memory.

    Queries are an array from `as_points`, or None for the cloud's own points.
    """

    def __init__(self, cloud: Cloud) -> None:
        self._cloud, self._bounds = cloud, cloud.ordered_within
        self._indexes: dict[tuple[str, type], tuple[Index, Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def knn(
        self, queries: Array | None, k: int, exclude_self: bool, device: str
    ) -> tuple[Array, Array]:
        k = _at_least_one("k", k)

        def search(engine: Engine, index: Index, batches: Queries) -> tuple[Array, Array]:
            distances, indices = _allocate(engine, index, batches.rows * k, "a smaller k")
            if batches.dropped:
                distances.fill(math.inf)
                indices.fill(-1)
            lists = Lists(distances, indices, None, k, k, not exclude_self)
            for batch in batches:
                engine.search.nearest(index, batch, math.inf, lists)
            return distances.reshape(-1, k), indices.reshape(-1, k)

        return self._run(search, queries, exclude_self, device)

    def count(
        self, queries: Array | None, r: float, most: int | None, exclude_self: bool, device: str
    ) -> Array:
        ball = _Ball.checked(r, most, exclude_self)
        return self._run(ball.counts, queries, exclude_self, device)

    def radius(
        self, queries: Array | None, r: float, most: int | None, exclude_self: bool, device: str
    ) -> Neighbourhoods:
        ball = _Ball.checked(r, most, exclude_self)
        return self._run(ball.lists, queries, exclude_self, device)

    def _run(
        self,
        search: Callable[[Engine, Index, Queries], Result],
        queries: Array | None,
        exclude_self: bool,
        device: str,
    ) -> Result:
        if exclude_self and queries is not None:
            raise DataError("exclude_self is for searches without queries")

        def run_on(engine: Engine) -> Result:
            with engine.working_on(self._cloud.points):
                if queries is None:
                    index = self._index(engine, np.float32)
                    rows = self._cloud.input_rows or len(self._cloud.points)
                    return search(engine, index, OwnQueries(index, rows))
                require_indexable(len(queries))
                points = engine.adopt(queries)
                bounds = finite_bounds(engine, points)
                index = self._index(engine, _precision(points, bounds))
                return search(engine, index, ForeignQueries(engine, index, points, bounds))

        return engines.first_that_fits(device, run_on, "the search")[0]

    def _index(self, engine: Engine, least_precision: type) -> Index:
        cloud, points = self._cloud, None
        with self._lock:
            if self._bounds is None:
                require_indexable(len(cloud.points))
                points = engine.adopt(cloud.points)
                self._bounds = cloud_bounds(engine, points)
            dtype = np.promote_types(_precision(cloud.points, self._bounds), least_precision).type
            if (engine.name, dtype) not in self._indexes:
                points = engine.adopt(cloud.points) if points is None else points
                points = in_precision(points, dtype)
                rows = None if cloud.rows is None else engine.adopt(cloud.rows)
                if cloud.ordered_within is None:
                    points, order = in_order(engine, points, self._bounds)
                    rows = order if rows is None else rows[order]
                index = make_index(engine, points, rows)
                self._indexes[engine.name, dtype] = index, engine.mark()
            index, wait_until_built = self._indexes[engine.name, dtype]
        wait_until_built()
        return index


class _Ball(NamedTuple):
    """A radius search: a count, then for each query that many nearest neighbours."""

    radius: float
    most: int
    exclude_self: bool

    @classmethod
    def checked(cls, radius: float, most: int | None, exclude_self: bool) -> "_Ball":
        if not float(radius) >= 0:
            raise DataError(f"the radius must be a number, 0 or more, not {radius}")
        most = MAX_INDEX if most is None else _at_least_one("max_neighbours", most)
        return cls(float(radius), most, bool(exclude_self))

    def counts(self, engine: Engine, index: Index, batches: Queries) -> Array:
        counts = engine.empty((batches.rows,), np.int32)
        if batches.dropped:
            counts.fill(self.exclude_self)
        most = min(self.most + self.exclude_self, MAX_INDEX)
        for batch in batches:
            engine.search.count(index, batch, self._limit(index.points.dtype), most, counts)
        if self.exclude_self:
            counts -= 1
        return counts

    def lists(self, engine: Engine, index: Index, batches: Queries) -> Neighbourhoods:
        counts = self.counts(engine, index, batches)
        offsets = namespace(counts).zeros(len(counts) + 1, np.int64)
        counts.cumsum(dtype=np.int64, out=offsets[1:])
        total = int(offsets[-1])
        advice = "a smaller radius, a limit on the neighbours (--max) or only counts (--count)"
        distances, indices = _allocate(engine, index, total, advice)
        if total:
            longest, mean = int(counts.max()), -(-total // len(counts))
            lists = Lists(distances, indices, offsets, longest, mean, not self.exclude_self)
            for batch in batches:
                engine.search.nearest(index, batch, self._limit(index.points.dtype), lists)
        return Neighbourhoods(offsets, indices, distances)

    def _limit(self, dtype: np.dtype[np.floating]) -> float:
        """The least squared distance whose root is over the radius, both rounded to `dtype`."""
        with np.errstate(over="ignore", under="ignore"):
            radius, infinity = dtype.type(self.radius), dtype.type(math.inf)
            limit = np.nextafter(radius * radius, -infinity).clip(0)
            while limit < infinity and np.sqrt(limit) <= radius:
                limit = np.nextafter(limit, infinity)
        return float(limit)


def _at_least_one(name: str, value: int) -> int:
    if not 1 <= operator.index(value) <= MAX_INDEX:
        raise DataError(f"{name} must be 1 to {MAX_INDEX}, not {value}")
    return operator.index(value)


def _precision(points: Array, bounds: Bounds) -> type:
    """That of the points, unless their squared distances could overflow it."""
    largest = max(-min(bounds.low), max(bounds.high))
    if largest > _LARGEST[np.float64]:
        raise DataError(
            f"coordinates reach {largest:g}; a search takes them up to {_LARGEST[np.float64]:g}"
        )
    return points.dtype.type if largest <= _LARGEST[np.float32] else np.float64


def _allocate(engine: Engine, index: Index, entries: int, advice: str) -> tuple[Array, Array]:
    """The distances and indices of a result, or a refusal that gives its size."""
    dtypes: list[DTypeLike] = [index.points.dtype, np.int32]
    size = entries * (index.points.itemsize + 4)
    try:
        engine.reserve(size)
        return engine.empty((entries,), dtypes[0]), engine.empty((entries,), dtypes[1])
    except MemoryError:
        pass
    raise OutOfMemoryError(
        f"the result has {entries:,} neighbours and takes {size_text(size)}, but "
        f"{engines.shortage(engine)}; ask for fewer queries or {advice}"
    )
