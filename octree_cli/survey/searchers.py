"""The searcher of an array, a tree or a sharded tree. A tree keeps its own between calls."""

import threading
from typing import Any
from weakref import WeakKeyDictionary, proxy

from octree_cli.engines.transfer import as_points
from octree_cli.search.searcher import Searcher, Targets
from octree_cli.search.trees import targets_of
from octree_cli.survey.search import ShardSearcher
from octree_cli.survey.tree import ShardedTree
from octree_cli.tree.arrays import Tree

# Kept beside the trees, so that a tree can still be copied and pickled.
_searchers: WeakKeyDictionary[Tree, Searcher | ShardSearcher] = WeakKeyDictionary()
_lock = threading.Lock()


def searcher_of(cloud: Any) -> Searcher | ShardSearcher:
    if not isinstance(cloud, Tree):
        return Searcher(Targets(as_points(cloud)))
    with _lock:
        if cloud not in _searchers:
            _searchers[cloud] = (
                ShardSearcher(proxy(cloud))
                if isinstance(cloud, ShardedTree)
                else Searcher(targets_of(cloud))
            )
        return _searchers[cloud]
