"""Reductions over neighbourhoods come in pieces along the curve. This puts them in row order."""

import math
from collections.abc import Iterable, Sequence

from octree_cli.engines.base import Engine
from octree_cli.engines.searching import Batch
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.indexing import put_rows
from octree_cli.search.queries import Queries


def by_row(
    engine: Engine, queries: Queries, pieces: Iterable[tuple[Batch, Sequence[Array]]]
) -> list[Array]:
    """The pieces' arrays, joined. A query that is not finite gets NaN, or 0 in whole numbers."""
    results = list[Array]()
    for batch, parts in pieces:
        if not results:
            engine.reserve(queries.rows * sum(part[:1].nbytes for part in parts))
            results = [engine.empty((queries.rows, *p.shape[1:]), p.dtype) for p in parts]
            for result in results if queries.dropped else ():
                result.fill(math.nan if result.dtype.kind == "f" else 0)
        for result, part in zip(results, parts, strict=True):
            put_rows(result, batch.rows, part)
    return results
