"""The searches that are timed, and the clouds that they are timed on."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from octree_cli import build, read_points
from octree_cli.bench import synthetic

CLOUDS = ["scan:1000000", *(f"{s}:10000000" for s in ("scan", "station", "uniform", "terrain"))]
HITS = 30


class Search(NamedTuple):
    kind: str  # "knn", "count" or "lists"
    k: int = 0
    separate: bool = False  # whether the queries are another cloud


SEARCHES = {
    **{f"k{k}": Search("knn", k) for k in (1, 8, 16, 32, 100)},
    **{f"queries-k{k}": Search("knn", k, separate=True) for k in (1, 16)},
    "count": Search("count"),
    "lists": Search("lists"),
}


def chosen():
    """The clouds and searches that the command line names, or all."""
    parser = argparse.ArgumentParser()
    parser.add_argument("clouds", nargs="*", default=CLOUDS, help="files, or SHAPE:POINTS")
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    arguments = parser.parse_args()
    return arguments.clouds, {name: SEARCHES[name] for name in arguments.searches}


def points_and_queries(cloud):
    """The queries are another draw of a shape, or a file's points moved by about their spacing."""
    if not Path(cloud).exists():
        shape, count = cloud.split(":")
        return [synthetic.cloud(shape, int(count), seed) for seed in (0, 1)]
    points = read_points(cloud)
    points = points[np.isfinite(points).all(axis=1)]
    spacing = np.median(tree_of(points, "auto").knn(points[::100], 4)[0][:, -1])
    moves = np.random.default_rng(0).normal(0, spacing, points.shape)
    return points, (points + moves).astype(points.dtype)


def radius_for(points):
    """A radius within which a point has HITS others on average."""
    tree, sample = tree_of(points, "auto"), points[:: len(points) // 5000 + 1]
    low, high = tree.size / 2**24, tree.size
    while high > 1.01 * low:
        radius = (low * high) ** 0.5
        counts = tree.radius(sample, radius, count=True, max_neighbours=100 * HITS)
        low, high = (radius, high) if counts.mean() < HITS else (low, radius)
    return high


def tree_of(points, device):
    return build(points, leaf_size=64, neighbours=False, device=device)


def ours(search, points, queries, radius, device):
    """From unsorted points to the result."""
    tree = tree_of(points, device)
    if search.kind == "knn":
        return tree.knn(queries if search.separate else None, search.k)
    return tree.radius(r=radius, count=search.kind == "count")
