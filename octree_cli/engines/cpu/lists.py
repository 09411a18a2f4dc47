"""Rows of the result, inside kernels."""

from typing import NamedTuple

import numpy as np

from octree_cli.engines.cpu.vectors import Pointer, pointer
from octree_cli.engines.searching import FOREIGN, Batch, Index, Lists
from octree_cli.runtime.jit import helper


class Rows(NamedTuple):
    of_queries: Pointer
    of_points: Pointer
    distances: Pointer
    indices: Pointer
    offsets: Pointer
    even_length: int  # or 0, if the offsets apply
    first_place: int
    lead: int  # 1 if the query itself leads each row


@helper
def rows_of(index: Index, batch: Batch, lists: Lists) -> Rows:
    return Rows(
        pointer(batch.rows),
        pointer(index.rows),
        pointer(lists.distances),
        pointer(lists.indices),
        pointer(lists.offsets),
        0 if len(lists.offsets) else lists.longest,  # type: ignore[arg-type]
        batch.first_place,
        int(lists.with_self and batch.first_place != FOREIGN),
    )


@helper
def _span(rows: Rows, query: int) -> tuple[int, int]:
    row = rows.of_queries[query]
    if rows.even_length:
        return row * rows.even_length, (row + 1) * rows.even_length
    return rows.offsets[row], rows.offsets[row + 1]


@helper
def wanted(rows: Rows, query: int) -> int:
    """How many neighbours a query's row holds, apart from itself."""
    start, stop = _span(rows, query)
    return stop - start - rows.lead


@helper
def write(
    rows: Rows, query: int, squares: Pointer, places: Pointer, first: int, step: int, found: int
) -> None:
    """Fill a query's row from `found` sorted hits, which lie `step` apart from `first` on."""
    start, stop = _span(rows, query)
    if rows.lead:
        rows.distances[start], rows.indices[start] = 0, rows.of_points[rows.first_place + query]
        start += 1
    for rank in range(min(found, stop - start)):
        rows.distances[start + rank] = np.sqrt(squares[first + step * rank])
        rows.indices[start + rank] = rows.of_points[places[first + step * rank]]
    for at in range(start + found, stop):
        rows.distances[at], rows.indices[at] = np.inf, -1
