"""Gives a search its engine, index and queries."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from octree_cli import engines
from octree_cli.arrays import Array, in_precision
from octree_cli.bounds import Bounds, cloud_bounds, finite_bounds
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.errors import DataError
from octree_cli.limits import require_indexable
from octree_cli.search.index import make_index
from octree_cli.search.kinds import Ball, Nearest, Neighbourhoods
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


class Searcher:
    """Keeps an index for each memory and precision."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud, self._bounds = cloud, cloud.ordered_within
        self._indexes: dict[tuple[str, type], tuple[Index, Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def nearest(self, kind: Nearest, queries: Array | None, device: str) -> tuple[Array, Array]:
        return self.run(kind.table, queries, device)

    def counts(self, kind: Ball, queries: Array | None, device: str) -> Array:
        return self.run(kind.counts, queries, device)

    def lists(self, kind: Ball, queries: Array | None, device: str) -> Neighbourhoods:
        return self.run(kind.lists, queries, device)

    def run(
        self,
        search: Callable[[Engine, Index, Queries], Result],
        queries: Array | None,
        device: str,
    ) -> Result:
        """`queries` come from `as_points`, or are None for the cloud's own points."""

        def run_on(engine: Engine) -> Result:
            with engine.working_on(self._cloud.points):
                if queries is None:
                    index = self._index(engine, np.float32)
                    rows = self._cloud.input_rows or len(self._cloud.points)
                    return search(engine, index, OwnQueries(index, rows))
                require_indexable(len(queries))
                points = engine.adopt(queries)
                bounds = finite_bounds(engine, points)
                index = self._index(engine, precision(points, bounds))
                return search(engine, index, ForeignQueries(engine, index, points, bounds))

        device = engines.for_result_in(self._cloud.points if queries is None else queries, device)
        return engines.first_that_fits(device, run_on, "the search")

    def _index(self, engine: Engine, least_precision: type) -> Index:
        cloud, points = self._cloud, None
        with self._lock:
            if self._bounds is None:
                require_indexable(len(cloud.points))
                points = engine.adopt(cloud.points)
                self._bounds = cloud_bounds(engine, points)
            dtype = np.promote_types(precision(cloud.points, self._bounds), least_precision).type
            if (key := (engine.memory_name(), dtype)) not in self._indexes:
                points = engine.adopt(cloud.points) if points is None else points
                points = in_precision(points, dtype)
                rows = None if cloud.rows is None else engine.adopt(cloud.rows)
                if cloud.ordered_within is None:
                    points, order = in_order(engine, points, self._bounds)
                    rows = order if rows is None else rows[order]
                index = make_index(engine, points, rows)
                self._indexes[key] = index, engine.mark()
            index, wait_until_built = self._indexes[key]
        wait_until_built()
        return index


def precision(points: Array, bounds: Bounds) -> type:
    """That of the points, unless their squared distances could overflow it."""
    largest = max(-min(bounds.low), max(bounds.high))
    if largest > _LARGEST[np.float64]:
        raise DataError(
            f"coordinates reach {largest:g}; a search takes them up to {_LARGEST[np.float64]:g}"
        )
    return points.dtype.type if largest <= _LARGEST[np.float32] else np.float64
