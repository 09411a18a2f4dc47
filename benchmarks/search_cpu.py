"""Searches on the CPU with their index build, beside the peers that are installed.

Every contestant has all cores. Each cloud is timed as it comes, and then in Morton order.
"""

from functools import partial

import search_cases
from common import installed, race, report

from octree_cli.engines import choice
from octree_cli.runtime.parallel import THREADS


def with_pykdtree(search, points, queries, radius):
    from pykdtree.kdtree import KDTree

    return KDTree(points).query(queries, search.k)


def with_napf(search, points, queries, radius):
    import napf

    tree = napf.KDT(points, nthread=THREADS)
    if search.kind == "knn":
        return tree.knn_search(queries, search.k)
    return tree.radius_search(queries, radius**2, return_sorted=search.kind == "lists")


def with_scipy(search, points, queries, radius):
    from scipy.spatial import cKDTree

    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)  # its quickest build
    if search.kind == "knn":
        return tree.query(queries, search.k, workers=THREADS)
    count = search.kind == "count"
    return tree.query_ball_point(queries, radius, workers=THREADS, return_length=count)


def peers(search):
    able = {"napf": with_napf, "scipy": with_scipy}
    if search.kind == "knn":
        able["pykdtree"] = with_pykdtree
    return {name: run for name, run in able.items() if installed(name)}


def measure(cloud, searches):
    given = search_cases.points_and_queries(cloud)
    radius = search_cases.radius_for(given[0])
    ordered = [search_cases.tree_of(points, "cpu").points for points in given]
    for order, (points, others) in {"as given": given, "Morton": ordered}.items():
        for name, search in searches.items():
            ours = partial(search_cases.ours, search, points, others, radius, "cpu")
            inputs = search, points, others if search.separate else points, radius
            theirs = {peer: partial(run, *inputs) for peer, run in peers(search).items()}
            times = race({"octree": ours}, runs=3, pick=min)
            times |= race(theirs, runs=1 if len(points) > 10**6 else 2, pick=min, warm_up=False)
            report(f"{cloud} {order} {name}", times)


if __name__ == "__main__":
    print(choice.cpu_engine().hardware())
    clouds, searches = search_cases.chosen()
    for cloud in clouds:
        measure(cloud, searches)
