"""What `octree knn` and `octree radius` print."""

import math
import sys
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octree_cli.cli import output
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array

_BLOCK = 1 << 14


def totals(arrays: Mapping[str, Array]) -> dict[str, int]:
    if "counts" in arrays:
        return {"queries": len(arrays["counts"]), "neighbours": int(arrays["counts"].sum())}
    indices = arrays["indices"].reshape(-1)
    found = sum(
        int((indices[block] >= 0).sum()) for block in parallel.blocks(len(indices), 1 << 24)
    )
    queries = len(arrays["offsets"]) - 1 if "offsets" in arrays else len(arrays["indices"])
    return {"queries": queries, "neighbours": found}


def show(arrays: Mapping[str, Array], as_json: bool) -> None:
    """A row for each neighbour or count, or a JSON object for each query."""
    on_host = {name: to_host(array) for name, array in arrays.items()}
    if "counts" in on_host:
        counts = on_host["counts"]
        blocks = (
            (range(block.start, block.stop), counts[block].tolist())
            for block in parallel.blocks(len(counts), _BLOCK)
        )
        if as_json:
            _write('{"query": %d, "count": %d}\n', blocks)
        else:
            _table(("query", "count"), "%d\t%d\n", blocks)
        return

    indices, distances = on_host["indices"], on_host["distances"]
    offsets = on_host.get("offsets")
    if offsets is None:
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
    lists = offsets, indices.reshape(-1), distances.reshape(-1)
    if as_json:
        _print_json(*lists)
    else:
        _table(("query", "index", "distance"), "%d\t%d\t%r\n", _neighbour_blocks(*lists))


def _neighbour_blocks(
    offsets: NDArray[Any], indices: NDArray[Any], distances: NDArray[Any]
) -> Iterator[tuple[Any, ...]]:
    for block in parallel.blocks(len(indices), _BLOCK):
        queries = offsets.searchsorted(np.arange(block.start, block.stop), side="right") - 1
        yield queries.tolist(), indices[block].tolist(), distances[block].tolist()


def _table(columns: tuple[str, ...], template: str, blocks: Iterator[tuple[Any, ...]]) -> None:
    if output.is_terminal():
        output.table(columns, (row for block in blocks for row in zip(*block, strict=True)))
    else:
        output.table(columns, ())
        _write(template, blocks)


def _write(template: str, blocks: Iterator[tuple[Any, ...]]) -> None:
    """One format call for a block of columns is several times as fast as one for each value."""
    for block in blocks:
        values = tuple(chain.from_iterable(zip(*block, strict=True)))
        sys.stdout.write(template * len(block[0]) % values)


def _print_json(offsets: NDArray[Any], indices: NDArray[Any], distances: NDArray[Any]) -> None:
    for query, (start, stop) in enumerate(pairwise(offsets)):
        finite = [None if math.isinf(value) else value for value in distances[start:stop].tolist()]
        output.json_line(
            {"query": query, "indices": indices[start:stop].tolist(), "distances": finite}
        )
