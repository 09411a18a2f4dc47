"""Searches with their index build, beside jztree on the GPU and k-d trees on the CPU.

They go from unsorted points to the result. jztree fails on a large pile of equal points, and takes
the process's GPU with it, so name such a cloud last.
"""

from functools import lru_cache, partial
from typing import NamedTuple

from benchmarks import peers
from benchmarks.sample import NEIGHBOURS, search_tree, some
from benchmarks.timing import Call, race_calls


class Search(NamedTuple):
    kind: str  # "knn", "count" or "lists"
    k: int = 0
    separate: bool = False  # whether the queries are another cloud


CLOUDS, SIZES = ["scan"], ["1M"]
CASES = {
    **{f"k{k}": Search("knn", k) for k in (1, 8, 16, 32, 100)},
    **{f"queries-k{k}": Search("knn", k, separate=True) for k in (1, 16)},
    "count": Search("count"),
    "lists": Search("lists"),
}


@lru_cache(1)
def _radius(sample):
    """A radius within which a point has `NEIGHBOURS` others on average."""
    tree, queries = search_tree(sample.put(sample.points), sample.device), some(sample.points)
    low, high = tree.size / 2**24, tree.size
    while high > 1.01 * low:
        radius = (low * high) ** 0.5
        counts = tree.radius(queries, radius, count=True, max_neighbours=100 * NEIGHBOURS)
        low, high = (radius, high) if counts.mean() < NEIGHBOURS else (low, radius)
    return high


@lru_cache(1)
def _jztree(sample, names):
    searches = [CASES[name] for name in names]
    queries = sample.other if any(search.separate for search in searches) else sample.points
    return peers.jztree_searches(searches, sample.points, queries, _radius(sample))


def _ours(search, points, queries, radius, device):
    tree = search_tree(points, device)
    if search.kind == "knn":
        return tree.knn(queries, search.k)
    return tree.radius(r=radius, count=search.kind == "count")


def call(name, sample):
    """Our search, and the CPU's peers."""
    search = CASES[name]
    radius = None if search.kind == "knn" else _radius(sample)
    queries = sample.put(sample.other) if search.separate else None
    trees = [peers.pykdtree_search] * (search.kind == "knn") + [
        peers.napf_search,
        peers.scipy_search,
    ]
    inputs = search, sample.points, sample.other if search.separate else sample.points, radius
    ours = partial(_ours, search, sample.put(sample.points), queries, radius)
    return Call(ours, [tree(*inputs) for tree in trees])


def measure(name, sample, options):
    def jztree():
        return _jztree(sample, tuple(options.only))[CASES[name]]

    ours, others = call(name, sample)
    if sample.device == "gpu":
        others = [peers.Peer("jztree", "jztree", jztree, in_process=True)]
    return race_calls(Call(ours, others), sample.device, options)
