"""The tasks that turn the inputs into runs: chunks of points, each sorted on its own."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.source import Part
from octree_cli.cloud.selection import Selection
from octree_cli.engines import choice
from octree_cli.engines.base import Engine
from octree_cli.engines.transfer import to_host
from octree_cli.runtime.arrays import Array
from octree_cli.space.bounds import Bounds, host_bounds
from octree_cli.space.morton import Cube
from octree_cli.survey import files
from octree_cli.survey.cuts import Keys
from octree_cli.survey.fields import ChunkFields, StoredFields
from octree_cli.survey.plan import run_file
from octree_cli.tree.steps import sorted_points


class Chunk(NamedTuple):
    path: Path
    rows: int
    bounds: Bounds
    point_size: int  # the bytes of one coordinate
    system: ReferenceSystem | None
    fields: ChunkFields | None

    def points(self) -> Array:
        return files.mapped(self.path, "points")[0]


def read_part(
    stem: Path,
    cloud: str,
    columns: str | None,
    selection: Selection,
    stored: StoredFields | None,
    part: Part,
) -> list[Chunk]:
    """Save a part of an input in chunks, which can be sorted only once the cube is known."""
    chunks = list[Chunk]()
    for chunk in CloudFile(cloud, columns).chunks(bool(selection or stored), part):
        points = selection.masked(chunk).points
        path = stem.with_name(f"{stem.name}-{len(chunks)}.npz")
        bounds = host_bounds(points)
        fields, found = stored.arrays(chunk) if stored else ({}, None)
        if bounds.finite:
            files.save(path, {"points": points} | fields)
        chunks.append(Chunk(path, len(points), bounds, points.itemsize, chunk.system, found))
    return chunks


def sort_chunk(chunk: Chunk, run: Path, cube: Cube, depth: int, device: str) -> None:
    points = chunk.points()

    def sort(engine: Engine) -> tuple[Array, Array, Array]:
        return sorted_points(engine, engine.adopt(points), chunk.bounds.finite, cube, depth)

    keys, rows, ordered = choice.first_that_fits(device, sort, "a chunk")
    arrays = {"keys": keys.astype(np.uint64, copy=False), "rows": rows, "points": ordered}
    if chunk.fields:
        names, order = chunk.fields.types, to_host(rows)
        arrays |= zip(names, (a.take(order) for a in files.mapped(chunk.path, *names)), strict=True)
    files.save(run, arrays)


def count_below(scratch: Path, runs: range, edges: Keys) -> NDArray[np.int64]:
    """For each edge, the number of keys below it in all these runs."""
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
        starts, stops = places[held], places[held + 1]
        found.append(np.column_stack([held, np.full_like(held, run), starts, stops]))
    return np.concatenate(found)


def _places(scratch: Path, run: int, edges: Keys) -> NDArray[np.int64]:
    (keys,) = files.mapped(run_file(scratch, run), "keys")
    return np.asarray(keys.searchsorted(edges))
