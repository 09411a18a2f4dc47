"""Searches on the GPU with their index build, device arrays in and out, beside jztree."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import cupy
import search_cases
from common import finished, installed, race, report

from octree_cli.engines import choice

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@cache
def jztree_function(search):
    """Its radius lists are unsorted and have no distances. It counts with a flat kernel."""
    import jax
    from jztree import knn
    from jztree.neighbour_reductions import PolynomialKDE

    def run(points, queries, radius):
        if search.kind == "knn":
            return knn.knn(points, search.k, part_query=queries if search.separate else None)
        if search.kind == "count":
            return knn.query_ball_reduction(points, radius, PolynomialKDE(kernel="tophat"))
        return knn.query_ball(points, radius)

    return jax.jit(run)


def jztree_runs(searches, points, queries, radius):
    """For each search, a function that runs it on shifted float32."""
    import jax

    shift = points.min(axis=0) if points.dtype == "float64" else 0
    inputs = *(jax.numpy.asarray((p - shift).astype("float32")) for p in (points, queries)), radius

    def compiled(search):
        return jztree_function(search).lower(*inputs).compile()

    runs = {}
    with ThreadPoolExecutor() as threads:
        for name, function in zip(searches, threads.map(compiled, searches.values()), strict=True):
            runs[name] = lambda function=function: jax.block_until_ready(function(*inputs))
    return runs


def measure(cloud, searches):
    points, queries = search_cases.points_and_queries(cloud)
    radius = search_cases.radius_for(points)
    peer = jztree_runs(searches, points, queries, radius) if installed("jztree") else {}
    inputs = cupy.asarray(points), cupy.asarray(queries), radius, "gpu"
    ours = {name: finished(partial(search_cases.ours, s, *inputs)) for name, s in searches.items()}
    times = {name: {"octree": seconds} for name, seconds in race(ours, runs=15).items()}
    cupy.get_default_memory_pool().free_all_blocks()
    try:
        for name, seconds in race(peer, runs=3).items():
            times[name]["jztree"] = seconds
    finally:  # jztree crashes on a pile of equal points, and takes the process's GPU with it
        for name in searches:
            report(f"{cloud} {name}", times[name])


if __name__ == "__main__":
    print(choice.choose("gpu").hardware())
    clouds, searches = search_cases.chosen()
    for cloud in clouds:
        measure(cloud, searches)
