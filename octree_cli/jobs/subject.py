"""The points that a job works on."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import as_points, moved_to
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.limits import require_indexable
from octree_cli.search.queries import Queries
from octree_cli.search.searcher import Searcher
from octree_cli.survey.searchers import searcher_of
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import input_points

Result = TypeVar("Result")


def device_for(cloud: Any, device: str | None) -> str:
    return device or (cloud.device if isinstance(cloud, Tree) else "auto")


class Subject:
    """An array or a tree, and the device to work on: by default the tree's, or "auto"."""

    def __init__(self, cloud: Any, device: str | None) -> None:
        self.tree = cloud if isinstance(cloud, Tree) else None
        if self.tree:
            self.tree.require_unsharded()
        self._points = self.tree.points if self.tree else as_points(cloud)
        self.device = device_for(cloud, device)

    @property
    def is_empty(self) -> bool:
        return not len(self._points)

    def in_input_order(self) -> Array:
        return input_points(self.tree) if self.tree else self._points

    def search(self, search: Callable[[Engine, Index, Queries], Result]) -> Result:
        """Run a search in which each of the points is a query."""
        searcher = cast(Searcher, searcher_of(self.tree or self._points))
        return searcher.run(search, None, self.device)

    def work(self, work: Callable[[Engine, Array], Result]) -> Result:
        """Run `work(engine, points)`, with the points on that engine, in the input's order."""
        points = self.in_input_order()
        require_indexable(len(points))

        def work_on(engine: Engine) -> Result:
            with engine.working_on(points):
                return work(engine, engine.adopt(points))

        device = choice.for_result_in(points, self.device)
        return choice.first_that_fits(device, work_on, "the job")

    def beside_points(self, result: Array) -> Array:
        """The result, on the device of the points."""
        return moved_to(result, self._points)
