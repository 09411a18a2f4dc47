"""The searcher of an array, a tree or a sharded tree. A tree keeps its own between calls."""

import threading
from typing import Any
from weakref import WeakKeyDictionary, proxy

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import common_system
from octree_cli.cloud.mesh import Mesh, points_of
from octree_cli.cloud.metric import Metric, metric_for
from octree_cli.engines.transfer import as_points, to_host
from octree_cli.search.searcher import Searcher, Targets
from octree_cli.search.trees import targets_of
from octree_cli.survey.search import ShardSearcher
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.arrays import Tree

# Kept beside the trees, so that a tree can still be copied and pickled.
_searchers: WeakKeyDictionary[Tree, Searcher | ShardSearcher] = WeakKeyDictionary()
_lock = threading.Lock()


def searcher_of(cloud: Any, queries: Any = None) -> Searcher | ShardSearcher:
    """The cloud's searcher. Of `queries`, only the reference system matters."""
    return searcher_in(metric_of(cloud, queries), cloud)


def searcher_in(metric: Metric | None, cloud: Any) -> Searcher | ShardSearcher:
    if not isinstance(cloud, Tree):
        return Searcher(Targets(as_points(cloud)), metric)
    with _lock:
        if cloud not in _searchers or _searchers[cloud].metric != metric:
            _searchers[cloud] = (
                ShardSearcher(proxy(cloud), metric)
                if isinstance(cloud, ShardedTree)
                else Searcher(targets_of(cloud), metric)
            )
        return _searchers[cloud]


def metric_of(cloud: Any, other: Any = None) -> Metric | None:
    """The metric for a cloud, or between two, or None. It is an error if their systems differ."""
    declaring = [
        one for one in (other, cloud) if isinstance(one, Cloud | Tree | Mesh) and one.system
    ]
    if not declaring:
        return None
    system = common_system((one.name, one.system) for one in declaring)
    if isinstance(cloud, Tree):  # it may be on a disk; any strays are at the ends of its order
        middle = len(cloud.points) // 2
        return metric_for(system, to_host(cloud.points[middle : middle + 1]))
    points = cloud.points if isinstance(cloud, Cloud) else to_host(points_of(cloud))
    return metric_for(system, points)
