"""Gives a search its engine, index and queries."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from octree_cli.cloud.metric import Metric
from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import in_precision, to_host
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import take_rows
from octree_cli.runtime.limits import require_indexable
from octree_cli.search.index import make_index
from octree_cli.search.kinds import Ball, Nearest, Neighbourhoods
from octree_cli.search.order import are_distinct, in_order
from octree_cli.search.queries import ForeignQueries, OwnQueries, Queries
from octree_cli.space.bounds import Bounds
from octree_cli.space.rounding import rounding_of

# Coordinates up to these leave every squared distance finite.
_LARGEST = {np.float32: 1e18, np.float64: 1e153}


class Targets(NamedTuple):
    """The points to search."""

    points: Array
    rows: Array | None = None  # each one's row in the input, if that is not its position
    input_rows: int | None = None
    ordered_within: Bounds | None = None  # their bounds, if they are all finite and in curve order


class Searcher:
    """Keeps an index for each memory and precision."""

    def __init__(self, targets: Targets, metric: Metric | None = None) -> None:
        """With a `metric`, the search is among Cartesian points. Callers give stored ones."""
        if metric:
            cartesian = metric.cartesian(to_host(targets.points))
            targets = targets._replace(points=cartesian, ordered_within=None)
        self.metric = metric
        self._targets, self._bounds = targets, targets.ordered_within
        self._indexes: dict[tuple[str, type], tuple[Index, Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def nearest(self, kind: Nearest, queries: Array | None, device: str) -> tuple[Array, Array]:
        usual = effort.LEAST_TO_SEARCH if queries is None else effort.LEAST_TO_QUERY
        return self.run(kind.table, queries, device, effort.least_for(kind.k, usual))

    def counts(self, kind: Ball, queries: Array | None, device: str) -> Array:
        return self.run(kind.counts, queries, device, effort.LEAST_TO_QUERY)

    def lists(self, kind: Ball, queries: Array | None, device: str) -> Neighbourhoods:
        return self.run(kind.lists, queries, device, effort.LEAST_TO_LIST)

    def run[Result](
        self,
        search: Callable[[Engine, Index, Queries], Result],
        queries: Array | None,
        device: str,
        least_for_gpu: int = effort.LEAST_TO_SEARCH,
    ) -> Result:
        """`queries` come from `as_points`, or are None for the cloud's own points."""

        def run_on(engine: Engine) -> Result:
            with engine.working_on(self._targets.points):
                if queries is None:
                    index = self.index_on(engine)
                    rows = self._targets.input_rows or len(self._targets.points)
                    return search(engine, index, OwnQueries(index, rows))
                require_indexable(len(queries))
                points = engine.adopt(
                    self.metric.cartesian(to_host(queries)) if self.metric else queries
                )
                bounds = engine.bounds(points)
                index = self.index_on(engine, precision(points, bounds))
                index = index._replace(rounding=max(index.rounding, rounding_of(points.dtype)))
                return search(engine, index, ForeignQueries(engine, index, points, bounds))

        arrays = [own for own in (self._targets.points, queries) if own is not None]
        device = choice.for_work(device, max(map(len, arrays)) >= least_for_gpu, *arrays)
        device = choice.for_result_in(arrays[-1], device)
        return choice.first_that_fits(device, run_on, "the search")

    def index_on(self, engine: Engine, least_precision: type = np.float32) -> Index:
        targets, points = self._targets, None
        with self._lock:
            if self._bounds is None:
                require_indexable(len(targets.points))
                points = engine.adopt(targets.points)
                self._bounds = engine.bounds(points).not_empty(len(points))
            dtype = np.promote_types(precision(targets.points, self._bounds), least_precision).type
            if (key := (engine.memory_name(), dtype)) not in self._indexes:
                points = engine.adopt(targets.points) if points is None else points
                points = in_precision(points, dtype)
                rows = None if targets.rows is None else engine.adopt(targets.rows)
                if targets.ordered_within is None:
                    points, order = in_order(engine, points, self._bounds)
                    rows = order if rows is None else rows[order]
                low, high, _ = self._bounds
                magnitude = sum(max(-start, stop) for start, stop in zip(low, high, strict=True))
                index = make_index(engine, points, rows)._replace(
                    rounding=rounding_of(targets.points.dtype), magnitude=magnitude
                )
                self._indexes[key] = index, engine.mark()
            index, wait_until_built = self._indexes[key]
        wait_until_built()
        return index


def precision(points: Array, bounds: Bounds) -> type:
    """The type to search in: that of the points, unless squared distances could overflow it."""
    largest = max(-min(bounds.low), max(bounds.high))
    if largest > _LARGEST[np.float64]:
        raise DataError(
            f"coordinates reach {largest:g}; a search takes them up to {_LARGEST[np.float64]:g}"
        )
    return points.dtype.type if largest <= _LARGEST[np.float32] else np.float64


def distinct_index(engine: Engine, points: Array) -> Index:
    """Of the finite points, without duplicates."""
    bounds = engine.bounds(points).not_empty(len(points))
    points, rows = in_order(engine, in_precision(points, precision(points, bounds)), bounds)
    if len(firsts := namespace(rows).flatnonzero(are_distinct(points))) < len(rows):
        points, rows = take_rows(points, firsts), take_rows(rows, firsts)
    return make_index(engine, points, rows)
