"""The points that a job works on."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.mesh import Mesh, points_of
from octree_cli.cloud.metric import Metric
from octree_cli.cloud.names import NORMALS
from octree_cli.engines import choice, effort
from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import as_points, moved_to, to_host
from octree_cli.runtime.arrays import Array, namespace, on_its_device
from octree_cli.runtime.limits import require_indexable
from octree_cli.search.kinds import Nearest
from octree_cli.search.queries import Queries
from octree_cli.search.searcher import Searcher
from octree_cli.space.morton import Cube
from octree_cli.survey.search import ShardSearcher
from octree_cli.survey.searchers import metric_of, searcher_in
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.arrays import Tree
from octree_cli.tree.check import input_points


class Frame(NamedTuple):
    """How a cloud is measured. Any part of it is measured in the frame of the whole."""

    metric: Metric | None
    rotation: Array | None  # that turns Cartesian z up, for jobs on cells
    cube: Cube | None  # of the levels, if it is not the smallest around the points

    @property
    def up(self) -> Array:
        """In Cartesian coordinates, before the rotation."""
        return (np.eye(3) if self.rotation is None else self.rotation)[2]

    def in_lengths(self, points: Array) -> Array:
        cartesian = self.metric.cartesian(points) if self.metric else points
        return cartesian if self.rotation is None else cartesian @ self.rotation.T


class Subject:
    """An array, cloud, tree or mesh, and the device to work on: by default a tree's, or "auto"."""

    def __init__(self, cloud: Any, device: str | None, queries: Any = None) -> None:
        """`queries` matter only for their reference system."""
        self._tree = cloud if isinstance(cloud, Tree) else None
        self._points = self._tree.points if self._tree else points_of(cloud)
        self._given = cloud
        self.among: Subject | None = None  # the cloud around its points, if they are only places
        self.faces: Array | None = cloud.faces if isinstance(cloud, Mesh) else None
        self.device = device or (self._tree.device if self._tree else "auto")
        self.metric = metric_of(cloud, queries)

    @classmethod
    def in_frame(cls, points: Array, device: str, frame: Frame) -> Self:
        subject = cls(points, device)
        subject.metric, subject.frame = frame.metric, frame
        return subject

    @cached_property
    def frame(self) -> Frame:
        if self.metric:  # a tree's cells would not be cubes
            return Frame(self.metric, self.metric.rotation_to_level(self.in_input_order()), None)
        return Frame(None, None, self._tree.cube if self._tree else None)

    @property
    def rows(self) -> int:
        return self._tree.input_rows if self._tree else len(self._points)

    @property
    def dtype(self) -> Any:
        return self._points.dtype

    def in_input_order(self) -> Array:
        return input_points(self._tree) if self._tree else self._points

    @cached_property
    def normals(self) -> Array | None:
        """Those in the fields, with NaN for a missing or empty one; None if there are no others."""
        cloud = self._given
        if not (isinstance(cloud, Cloud | Tree) and set(cloud.fields) >= set(NORMALS)):
            return None
        if isinstance(cloud, Cloud):
            return unit_normals(np.column_stack([cloud.field(name) for name in NORMALS]))
        by_row = np.zeros((self.rows, 3), np.float32)
        for axis, name in enumerate(NORMALS):
            by_row[to_host(cloud.point_index[:]), axis] = to_host(cloud.fields[name][:])
        return unit_normals(by_row)

    def search[Result](
        self,
        search: Callable[[Engine, Index, Queries], Result],
        queries: Array | None = None,
        least_for_gpu: int = effort.LEAST_TO_SEARCH,
    ) -> Result:
        """Run a search among the points. By default each of them is a query."""
        return self._whole_searcher.run(search, queries, self.device, least_for_gpu)

    def index_on(self, engine: Engine) -> Index:
        return self._whole_searcher.index_on(engine)

    def nearest(self, k: int, queries: Array) -> tuple[Array, Array]:
        """Unlike `search`, this reads only the shards that matter of a sharded tree."""
        return self._searcher.nearest(Nearest(k), queries, self.device)

    def work[Result](self, work: Callable[[Engine, Array], Result], least_for_gpu: int) -> Result:
        """Run `work(engine, points)`, with the points on that engine, in the input's order.

        Their coordinates are true lengths, with z up. `stored` turns such positions back.
        """
        points = self.frame.in_lengths(self.in_input_order())
        require_indexable(len(points))

        def work_on(engine: Engine) -> Result:
            with engine.working_on(points):
                return work(engine, engine.adopt(points))

        device = choice.for_work(self.device, len(points) >= least_for_gpu, points)
        device = choice.for_result_in(points, device)
        return choice.first_that_fits(device, work_on, "the job")

    def stored(self, positions: Array, rows: Array) -> Array:
        """Positions from `work` in the cloud's own coordinates. Each lies near its row's point."""
        if self.metric is None:
            return positions
        positions, near = to_host(positions), self.in_input_order()[to_host(rows)]
        rotation = self.frame.rotation
        cartesian = positions if rotation is None else positions @ rotation
        return self.metric.stored(cartesian, near).astype(near.dtype)

    def beside_points(self, result: Array) -> Array:
        """The result, on the device of the points."""
        return moved_to(result, self._points)

    @cached_property
    def _searcher(self) -> Searcher | ShardSearcher:
        return searcher_in(self.metric, self._tree or self._points)

    @cached_property
    def _whole_searcher(self) -> Searcher:
        is_sharded = isinstance(self._tree, ShardedTree)
        searcher = searcher_in(self.metric, self.in_input_order()) if is_sharded else self._searcher
        return cast(Searcher, searcher)


def unit_normals(normals: Any) -> Array | None:
    """As float32. A row of length 0 becomes NaN. None if no row has a direction."""
    given = as_points(normals)
    with on_its_device(given), np.errstate(all="ignore"):
        xp, units = namespace(given), given.astype(np.float32)
        lengths = xp.sqrt(sum(axis * axis for axis in units.T))
        units /= xp.where(lengths < np.inf, lengths, np.float32("nan"))[:, None]
        return None if xp.isnan(units[:, 0]).all() else units
