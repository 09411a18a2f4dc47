"""The points that a job works on."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import as_points, moved_to, to_host
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import require_indexable
from octree_cli.search.queries import Queries
from octree_cli.search.searcher import Searcher
from octree_cli.survey.searchers import metric_of, searcher_in
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import input_points

Result = TypeVar("Result")


def device_for(cloud: Any, device: str | None) -> str:
    return device or (cloud.device if isinstance(cloud, Tree) else "auto")


class Subject:
    """An array, a cloud or a tree, and the device to work on: by default the tree's, or "auto"."""

    def __init__(self, cloud: Any, device: str | None, queries: Any = None) -> None:
        """`queries` matter only for their reference system."""
        self.cube = cloud.cube if isinstance(cloud, Tree) else None
        given = input_points(cloud) if isinstance(cloud, ShardedTree) else cloud
        self.tree = given if isinstance(given, Tree) else None
        self._points = self.tree.points if self.tree else as_points(given)
        self.device = device_for(cloud, device)
        self.metric = metric_of(cloud, queries)

    def __len__(self) -> int:
        return self.tree.input_rows if self.tree else len(self._points)

    @property
    def is_empty(self) -> bool:
        return not len(self._points)

    def in_input_order(self) -> Array:
        return input_points(self.tree) if self.tree else self._points

    def search(
        self, search: Callable[[Engine, Index, Queries], Result], queries: Array | None = None
    ) -> Result:
        """Run a search among the points. By default each of them is a query."""
        searcher = cast(Searcher, searcher_in(self.metric, self.tree or self._points))
        return searcher.run(search, queries, self.device)

    def work(self, work: Callable[[Engine, Array], Result]) -> Result:
        """Run `work(engine, points)`, with the points on that engine, in the input's order.

        Their coordinates are true lengths, with z up. `stored` turns such positions back.
        """
        points = self._levelled()
        require_indexable(len(points))

        def work_on(engine: Engine) -> Result:
            with engine.working_on(points):
                return work(engine, engine.adopt(points))

        device = choice.for_result_in(points, self.device)
        return choice.first_that_fits(device, work_on, "the job")

    def stored(self, positions: Array, rows: Array) -> Array:
        """Positions from `work` in the cloud's own coordinates. Each lies near its row's point."""
        if self.metric is None:
            return positions
        positions, near = to_host(positions), self.in_input_order()[to_host(rows)]
        cartesian = positions if self._rotation is None else positions @ self._rotation
        return self.metric.stored(cartesian, near).astype(near.dtype)

    def _levelled(self) -> Array:
        if self.metric is None:
            return self.in_input_order()
        cartesian = self.metric.cartesian(self.in_input_order())
        return cartesian if self._rotation is None else cartesian @ self._rotation.T

    @cached_property
    def _rotation(self) -> Array | None:
        return self.metric and self.metric.rotation_to_level(self._points)

    def beside_points(self, result: Array) -> Array:
        """The result, on the device of the points."""
        return moved_to(result, self._points)
