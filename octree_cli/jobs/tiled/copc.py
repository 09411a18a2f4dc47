"""A COPC file of any size. It is the file that one process would write.

The packed points are sorted by chunk and cut into buckets, as in a sharded build. A bucket
compresses the nodes that lie wholly in it. The few that reach across a cut are joined afterwards.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.writers import copc, las
from octree_cli.cloud.formats.writers.copc_nodes import LARGEST_LEAF, Levels, Node, sort
from octree_cli.cloud.formats.writing import lost_in_format
from octree_cli.cloud.las.points import LasPoints
from octree_cli.cloud.ranges import Range, merged_ranges
from octree_cli.engines import choice
from octree_cli.jobs.tiled.chunks import Loaded
from octree_cli.jobs.tiled.scratch import Scratch
from octree_cli.runtime import progress
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.space.bounds import Bounds
from octree_cli.space.morton import Cube
from octree_cli.survey import files, histogram
from octree_cli.survey.plan import Bucket, TreeSpec, run_file

Listed = list[tuple[int, int, int, int]]  # a file's nodes: level, key, points and bytes


def write(file: BinaryIO, target: Target, chunks: Loaded, scratch: Scratch, name: str) -> list[str]:
    """Write the chunks as one COPC file. Returns the names of what it could not hold."""
    folder = scratch.folder(name)
    singly = [Loaded([own], chunks.schema) for own in chunks.chunks]
    ranges, lost = zip(*scratch.ask([partial(_measure, own) for own in singly]), strict=True)
    (head,) = (cloud.emptied() for cloud in singly[-1])
    plan, totals = copc.plan(head, reduce(merged_ranges, ranges), target), las.Totals()

    tasks = [partial(_pack, own, plan, _packed_file(folder, i)) for i, own in enumerate(singly)]
    by_run = list(map(_totals_from_json, scratch.run(f"{name}-pack", "packing the points", tasks)))
    for own in by_run:
        totals.add(own)
    sizes = [own.bounds.finite for own in by_run]
    cube = copc.cube_for(plan.las.layout, totals)
    stored = _nodes(scratch, name, plan, cube, sizes)
    with progress.task(f"writing {target.path}"):
        unfit = copc.assemble(file, plan, totals, cube, stored)
    return list(dict.fromkeys(chain(*lost, lost_in_format(head, "copc"), unfit)))


def _nodes(
    scratch: Scratch, name: str, plan: copc.Plan, cube: Cube, sizes: list[int]
) -> Mapping[Node, copc.Chunk]:
    """The compressed chunk of each node, which stays on disk until it is asked for."""
    folder = scratch.folder(name)
    *first_rows, points = accumulate(sizes, initial=0)
    if not points:
        return {}
    tasks: list[Callable[[], Any]]
    tasks = [partial(_sort, folder, run, plan, cube) for run in range(len(sizes))]
    choice.note_used(scratch.run(f"{name}-sort", "sorting", tasks))
    spec = TreeSpec(cube, MAX_DEPTH, LARGEST_LEAF, points, 8)
    buckets = histogram.buckets(
        scratch.cluster, folder, spec, first_rows, points, scratch.task_points
    )
    around = [None, *buckets, None]
    tasks = [
        partial(_compress, folder, i, plan, cube, around[i : i + 3]) for i in range(len(buckets))
    ]
    by_bucket = scratch.run(f"{name}-own", "making the levels of detail", tasks)
    own, shared = zip(*by_bucket, strict=True)

    holders: dict[Node, list[int]] = {}
    for bucket, nodes in enumerate(shared):
        for node in nodes:
            holders.setdefault(Node(*node), []).append(bucket)
    tasks = [
        partial(_join, folder, len(own) + i, plan, *one) for i, one in enumerate(holders.items())
    ]
    joined = scratch.run(f"{name}-shared", "joining upper nodes", tasks)
    return _StoredChunks(folder, [*own, *joined])


class _StoredChunks(Mapping[Node, copc.Chunk]):
    def __init__(self, folder: Path, by_file: Sequence[Listed]) -> None:
        self._folder, self._places = folder, dict[Node, tuple[int, int, slice]]()
        for number, listed in enumerate(by_file):
            stops = accumulate(size for *_, size in listed)
            for (level, key, points, size), stop in zip(listed, stops, strict=True):
                self._places[Node(level, key)] = number, points, slice(stop - size, stop)
        self._read = 0

    def __getitem__(self, node: Node) -> copc.Chunk:
        number, points, own = self._places[node]
        self._read += 1
        progress.report(self._read, len(self))
        return copc.Chunk(points, files.mapped(_nodes_file(self._folder, number), "data")[0][own])

    def __iter__(self) -> Iterator[Node]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _packed_file(folder: Path, run: int) -> Path:
    return folder / f"packed-{run}.npz"


def _nodes_file(folder: Path, number: int) -> Path:
    return folder / f"nodes-{number}.npz"


def _shared_file(folder: Path, bucket: int, node: Node) -> Path:
    return folder / f"shared-{bucket}-{node.level}-{node.key}.npz"


def _measure(chunk: Loaded) -> tuple[dict[Any, Range], tuple[str, ...]]:
    (cloud,) = chunk
    return copc.measure(cloud), cloud.origin.left_out


def _pack(chunk: Loaded, plan: copc.Plan, path: Path) -> Any:
    """Save a chunk's points as LAS records. Returns their totals, as data for JSON."""
    totals = las.Totals()
    rows = [np.asarray(batch) for batch in las.packed(plan.las, filter(len, chunk), totals)]
    packed = rows[0] if rows else np.zeros(0, np.uint8)
    files.save(path, {"rows": packed.reshape(-1, plan.las.layout.row_type.itemsize)})
    counts = totals.by_return.tolist(), totals.rounding_error, totals.not_finite
    return totals.bounds, *counts, list(totals.ranges.items())


def _totals_from_json(values: list[Any]) -> las.Totals:
    bounds, by_return, error, not_finite, ranges = values
    by_key = {key if isinstance(key, str) else tuple(key): Range(*own) for key, own in ranges}
    return las.Totals(Bounds(*bounds), np.array(by_return), error, not_finite, by_key)


def _sort(folder: Path, run: int, plan: copc.Plan, cube: Cube) -> str:
    """Save a run's sorted keys and rows. Returns the engine's name."""
    points = LasPoints(plan.las.layout, *files.mapped(_packed_file(folder, run), "rows"))
    files.save(run_file(folder, run), sort(points, cube, plan.device)._asdict())
    return choice.last_used.get()


def _compress(
    folder: Path, number: int, plan: copc.Plan, cube: Cube, buckets: list[Any]
) -> tuple[Listed, list[Node]]:
    """Save the nodes of the middle one of three buckets. Returns its own and its shared ones."""
    before, own, after = buckets
    by_run, packed, numbers = dict[tuple[int, int], list[Any]](), [], []
    for run, first_row, start, stop in own.stretches:
        rows = files.mapped(run_file(folder, run), "rows")[0][start:stop]
        by_run.setdefault((run, first_row), []).append(rows)
    for (run, first_row), stretches in sorted(by_run.items()):
        rows = np.sort(np.concatenate(stretches))
        packed.append(files.mapped(_packed_file(folder, run), "rows")[0].take(rows, axis=0))
        numbers.append(rows + np.int64(first_row))
    points, rows = LasPoints(plan.las.layout, np.concatenate(packed)), np.concatenate(numbers)
    around = before and max(_end_keys(folder, before)), after and min(_end_keys(folder, after))
    chunks, shared = copc.compressed_nodes(points, Levels(sort(points, cube, plan.device), *around))
    for node, places in shared.items():
        arrays = {"packed": points.take(places).rows, "rows": rows[places]}
        files.save(_shared_file(folder, number, node), arrays)
    return _saved(_nodes_file(folder, number), chunks), list(shared)


def _end_keys(folder: Path, bucket: Bucket) -> Iterator[int]:
    for run, _, start, stop in bucket.stretches:
        yield from files.mapped(run_file(folder, run), "keys")[0][[start, stop - 1]].tolist()


def _join(folder: Path, number: int, plan: copc.Plan, node: Node, buckets: list[int]) -> Listed:
    """Compress a node that several buckets share. Returns the listing of its file."""
    packed, rows = [], []
    for bucket in buckets:
        arrays = files.every_array(_shared_file(folder, bucket, node))
        packed.append(arrays["packed"].copy())  # so that the file does not stay open
        rows.append(arrays["rows"].copy())
    points = LasPoints(plan.las.layout, np.concatenate(packed))
    chunks = copc.compressed(points, {node: np.argsort(np.concatenate(rows))})
    return _saved(_nodes_file(folder, number), chunks)


def _saved(path: Path, chunks: Mapping[Node, copc.Chunk]) -> Listed:
    """Save the chunks in one file, and return its listing."""
    data = b"".join(chunk.data for chunk in chunks.values())
    files.save(path, {"data": np.frombuffer(data, np.uint8)})
    return [(*node, chunk.points, len(chunk.data)) for node, chunk in chunks.items()]
