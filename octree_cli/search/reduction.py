"""Reductions over neighbourhoods: each point's list becomes a few numbers, and is dropped."""

import math
from collections.abc import Callable

import numpy as np

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Index, Lists
from octree_cli.runtime.arrays import Array, namespace
from octree_cli.runtime.indexing import put_rows
from octree_cli.search.kinds import Ball, Nearest
from octree_cli.search.queries import Queries

# Takes all the points, the slice of them that are the queries, and lists that index all the points.
Reduce = Callable[[Engine, Array, slice, Lists], tuple[Array, ...]]


def reduced(
    search: Nearest | Ball, reduce: Reduce, engine: Engine, index: Index, own: Queries
) -> list[Array]:
    """The float arrays that `reduce` makes, by input row. A row that is not finite gets NaN."""
    xp, results = namespace(index.rows), list[Array]()
    by_place = index._replace(rows=xp.arange(len(index.rows), dtype=np.int32))
    for piece, lists in search.in_pieces(engine, by_place):
        parts = reduce(engine, index.points, piece, lists)
        results = results or [xp.full((own.rows, *p.shape[1:]), math.nan, p.dtype) for p in parts]
        for result, part in zip(results, parts, strict=True):
            put_rows(result, index.rows[piece], part)
    return results
