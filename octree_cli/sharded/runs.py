"""The tasks that turn the inputs into runs: chunks of points, each sorted on its own."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli import engines, formats
from octree_cli.arrays import Array
from octree_cli.bounds import Bounds, host_bounds
from octree_cli.engines.base import Engine
from octree_cli.formats.source import Share
from octree_cli.morton import Cube
from octree_cli.sharded import files
from octree_cli.sharded.cuts import Keys
from octree_cli.sharded.plan import run_file
from octree_cli.steps import sorted_points


class Chunk(NamedTuple):
    path: Path
    rows: int
    bounds: Bounds
    point_size: int  # the bytes of one coordinate


def read_part(stem: Path, cloud: str, columns: str | None, share: Share) -> list[Chunk]:
    """The cube is not known until every input is read, so the coordinates wait on the disk."""
    chunks = list[Chunk]()
    for scan in formats.read_chunks(cloud, columns, False, share):
        points, path = scan.points, stem.with_name(f"{stem.name}-{len(chunks)}.npz")
        bounds = host_bounds(points)
        if bounds.finite:
            files.save(path, {"points": points})
        chunks.append(Chunk(path, len(points), bounds, points.itemsize))
    return chunks


def sort_chunk(chunk: Chunk, run: Path, cube: Cube, depth: int, device: str) -> None:
    (points,) = files.mapped(chunk.path, "points")

    def sort(engine: Engine) -> tuple[Array, Array, Array]:
        return sorted_points(engine, engine.adopt(points), chunk.bounds.finite, cube, depth)

    keys, rows, ordered = engines.first_that_fits(device, sort, "a chunk")
    files.save(run, {"keys": keys.astype(np.uint64, copy=False), "rows": rows, "points": ordered})


def count_below(scratch: Path, runs: range, edges: Keys) -> NDArray[np.int64]:
    counts = np.zeros(len(edges), np.int64)
    for run in runs:
        counts += _places(scratch, run, edges)
    return counts


def stretches(scratch: Path, runs: range, edges: Keys) -> NDArray[np.int64]:
    """A row for each run's points between two edges: the first edge, the run, start and stop."""
    found = []
    for run in runs:
        places = _places(scratch, run, edges)
        held = np.flatnonzero(np.diff(places))
        found.append(
            np.column_stack([held, np.full_like(held, run), places[held], places[held + 1]])
        )
    return np.concatenate(found)


def _places(scratch: Path, run: int, edges: Keys) -> NDArray[np.int64]:
    (keys,) = files.mapped(run_file(scratch, run), "keys")
    return np.asarray(keys.searchsorted(edges))
